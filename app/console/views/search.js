// The nearest series to a query.

import { at, post, send } from "../api.js";
import { h } from "../dom.js";
import { neighborsOf } from "../neighbors.js";
import { field } from "../widgets.js";
import { workbench } from "../workbench.js";

const QUICK_CELLS = 1e10; // up to which the first search is by DTW, whose alignment is worth seeing

export function search(page) {
  const { collection } = page;
  const { name, count, length, channels, classifier } = collection;
  const recall = h("input", { type: "number", min: 0.01, max: 1, step: "any", placeholder: "1, which is exact" });
  return workbench(page, {
    action: "Search",
    picking: { first: "Stored" },
    options: {
      measure: length <= 4096 && count * channels * length ** 2 < QUICK_CELLS ? "dtw" : "euclidean",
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
