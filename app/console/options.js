// The fields that searches and jobs share: a measure, its params and a filter.

import { h, put } from "./dom.js";
import { MEASURES } from "./format.js";
import { field, select } from "./widgets.js";

const PARAMS = {
  dtw: { radius: "How far apart, in points, two aligned points may be" },
  adtw: { penalty: "The price of each step off the diagonal" },
  msm: { cost: "The price of a split or a merge" },
  dcs: {
    epsilon: "How close two values must be to match",
    delta: "How far, in points, a phrase may be from its source",
  },
};

export function filterOf(text) {
  try {
    return text?.trim() ? JSON.parse(text) : undefined;
  } catch {
    throw new Error('The filter is not JSON. Write it like {"label": "a", "rpm": {"$gte": 900}}.');
  }
}

export const filterInput = (value) =>
  h("input.code", { value, placeholder: '{"site": "a"}', spellcheck: "false", autocapitalize: "off" });

/** `k` is {label, value, max}, if the request takes one. `read()` gives the request's fields. */
export function searchOptions({ measures = Object.keys(MEASURES), measure, tuned = {}, k, more, onChange }) {
  const params = h("div.fields");
  const showParams = () => put(params, Object.entries(PARAMS[chosen.value] ?? {}).map(([name, help]) => {
    const placeholder = tuned[chosen.value] ? `tuned: ${tuned[chosen.value].params[name]}` : "default";
    return field(name, h("input", { type: "number", name, min: 0, step: "any", placeholder }), help);
  }));
  const chosen = select(measures.map((name) => [name, MEASURES[name]]), measure, showParams);
  const count = k && h("input", { type: "number", required: true, min: 1, max: k.max, value: k.value });
  const filter = filterInput();
  showParams();

  function read() {
    const given = [...params.querySelectorAll("input")].filter((input) => input.value);
    return {
      measure: chosen.value,
      params: given.length ? Object.fromEntries(given.map((input) => [input.name, +input.value])) : undefined,
      k: count && +count.value,
      filter: filterOf(filter.value),
    };
  }

  const element = h("div.stack", { onchange: onChange },
    h("div.fields", {}, field("Measure", chosen), k && field(k.label, count)),
    params,
    h("details", {}, h("summary", {}, "More options"), h("div.stack", {}, field("Filter", filter), more)));
  return { element, read };
}

/** What `searchOptions` takes where neighbours vote. */
export const votingOptions = ({ classifier }) =>
  ({ measure: "auto", tuned: classifier.measures, k: { label: "Voters", value: 1, max: 100 } });
