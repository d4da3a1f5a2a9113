// How often a measure is right: the confusion matrix, each class's figures, and the worst mistakes.

import { analysis } from "../analysis.js";
import { get, send } from "../api.js";
import { h } from "../dom.js";
import { hasLabels, measureText, number, percent, seriesCount, whole } from "../format.js";
import { heatmap } from "../heatmap.js";
import { searchOptions, votingOptions } from "../options.js";
import { link } from "../routes.js";
import { card, chip, empty, field, figure, hint, select, table } from "../widgets.js";

const CLASSES = 50; // that are shown
const sum = (counts) => counts.reduce((total, count) => total + count, 0);

function confusion({ labels, matrix }) {
  const totals = matrix.map(sum);
  const errors = labels.map((_, index) => totals[index] + sum(matrix.map((row) => row[index])) - 2 * matrix[index][index]);
  const shown = [...labels.keys()].sort((a, b) => errors[b] - errors[a]).slice(0, CLASSES)
    .sort((a, b) => labels[a].localeCompare(labels[b], "en", { numeric: true }));
  const names = shown.map((index) => labels[index]);
  const cell = (row, column) => {
    const count = matrix[shown[row]][shown[column]];
    return {
      text: count ? whole(count) : "",
      title: `${names[row]} taken for ${names[column]}: ${whole(count)}`,
      shade: count && 0.15 + (0.85 * count) / totals[shown[row]],
      tone: row === column ? "accent" : "bad",
    };
  };
  return card("Confusion matrix", null,
    heatmap({ rows: names, columns: names, rowTitle: "true", columnTitle: "predicted", cell }),
    labels.length > CLASSES && hint(`These are the ${CLASSES} most confused of ${whole(labels.length)} classes.`));
}

function report(collection, result) {
  const { name } = collection;
  const classes = Object.entries(result.classes).sort((a, b) => a[1].f1 - b[1].f1).slice(0, CLASSES);
  const open = (where, id) => h("a", { href: link(where, "one", { id }) }, id);
  const how = result.test_collection ? `of ${result.test_collection}` : "in cross-validation";
  const perClass = card("Classes, weakest first", null, table(["Class", "Series", "Precision", "Recall", "F1"], classes.map(([label, one]) =>
    [chip(collection, label), whole(one.support), percent(one.precision), percent(one.recall), percent(one.f1)])));
  return [
    h("section.card.summary", { role: "status" },
      figure(percent(result.accuracy), `right, of ${result.sampled ? "a sample of " : ""}${seriesCount(result.tested)} ${how}`),
      hint(`${measureText(result)}, k ${result.k}`)),
    h(classes.length > 8 ? "div.stack" : "div.pair", {}, result.confusion && confusion(result.confusion), perClass),
    result.mistakes.length > 0 && card("Mistakes that lie nearest to a wrong class", null,
      table(["Series", "Is", "Taken for", "Because of", "Distance"], result.mistakes.map((one) => [
        open(result.test_collection ?? name, one.id), chip(collection, one.label), chip(collection, one.predicted),
        open(name, one.neighbor), number(one.distance),
      ]))),
  ];
}

export async function accuracy(page) {
  const { collection, signal } = page;
  const { collections } = await send(get("v1/collections"), signal);
  const others = collections.filter((one) => one.name !== collection.name && one.lengths !== "any" && hasLabels(one));
  const test = select([["", "Itself, by cross-validation"], ...others.map((one) => [one.name, one.name])]);
  const options = searchOptions(votingOptions(collection));
  return analysis(page, {
    route: "/evaluations",
    action: "Evaluate",
    fields: [field("Test on", test), options.element],
    body: () => ({ ...options.read(), test_collection: test.value || undefined }),
    intro: empty("How often is it right?", hint("An evaluation classifies series whose labels are known, and shows which classes get confused.")),
    draw: (result) => report(collection, result),
  });
}
