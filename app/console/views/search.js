// The nearest series to a query.

import { at, post, send } from "../api.js";
import { h } from "../dom.js";
import { neighborsOf } from "../neighbors.js";
import { field } from "../widgets.js";
import { workbench } from "../workbench.js";

// The first search is by DTW, whose alignment is worth seeing, where that is quick.
const suitsDtw = ({ count, length, channels }) => count <= 100_000 && length <= 4096 && count * channels * length ** 2 < 1e10;

export function search(page) {
  const { collection } = page;
  const { name, classifier } = collection;
  const recall = h("input", { type: "number", min: 0.01, max: 1, step: "any", placeholder: "1, which is exact" });
  return workbench(page, {
    action: "Search",
    picking: { first: "Stored" },
    options: {
      measure: suitsDtw(collection) ? "dtw" : "euclidean",
      tuned: classifier.measures,
      k: { label: "Neighbours", value: 10, max: 100 },
      more: field("Recall, for Euclidean search", recall),
    },
    async answer(asked, fields, signal) {
      const request = post(at(name, "/query"), { ...fields, recall: +recall.value || undefined, ...asked.query });
      return neighborsOf(collection, asked, request, await send(request, signal), signal);
    },
  });
}
