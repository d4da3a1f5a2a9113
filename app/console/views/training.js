// What tuning tried and chose, and how the index was trained and calibrated.

import { at, get, post, send } from "../api.js";
import { curlBox } from "../curl.js";
import { h, put } from "../dom.js";
import { counted, hasLabels, MEASURES, measurePhrase, measureText, number, percent, seriesCount, whole } from "../format.js";
import { heatmap } from "../heatmap.js";
import { finished } from "../jobs.js";
import { extent } from "../outlines.js";
import { plot } from "../plot.js";
import { tone } from "../theme.js";
import { bars, button, card, figure, hint, problem } from "../widgets.js";

const SUMMARIES = { seanet: "SEAnet", pca: "PCA", paa: "PAA" };

function dcsGrid(title, { epsilon, delta, accuracy }, params) {
  const [low, high] = extent(accuracy.flat());
  const cell = (row, column) => ({
    text: Math.round(100 * accuracy[row][column]),
    title: `epsilon ${epsilon[row]}, delta ${delta[column]}: ${percent(accuracy[row][column])}`,
    shade: 0.06 + 0.94 * (high > low ? ((accuracy[row][column] - low) / (high - low)) ** 2 : 0.5),
    chosen: epsilon[row] === params.epsilon && delta[column] === params.delta,
  });
  return h("div.stack", {}, h("h3", {}, title),
    heatmap({ rows: epsilon.map(String), columns: delta.map(String), rowTitle: "epsilon", columnTitle: "delta", cell }));
}

/** The values that were tried are spaced evenly, as each measure picks them on a scale of its own. */
function paramCurve([name, { grid, params }]) {
  const [param] = Object.keys(params);
  const tried = (index) => number(grid[param][index]);
  return h("div", {}, h("h3", {}, measureText({ measure: name, params })),
    plot(`Accuracy of ${MEASURES[name]} by ${param}`, [[...grid.accuracy.keys()], grid.accuracy], [{ label: `accuracy by ${param}`, tone: "accent", dots: true }], {
      height: 120,
      x: { name: param, integers: true, format: tried, reading: tried },
      y: { format: percent, range: (_, low) => [Math.max(0, low - 0.02), 1] },
    }));
}

function classifier({ measures, measure, reason, series, folds }) {
  const ranked = Object.entries(measures).sort((a, b) => b[1].accuracy - a[1].accuracy);
  const curves = Object.entries(measures).filter(([name, one]) => name !== "dcs" && Object.keys(one.params).length && one.grid.accuracy);
  const { dcs } = measures;
  return [
    h("div.pair", {},
      card(`Auto uses ${measurePhrase(measure)}`, hint(`${seriesCount(series)}, ${counted(folds, "fold")}`),
        bars(ranked.map(([name, one]) =>
          ({ name: MEASURES[name], share: one.accuracy, text: percent(one.accuracy), tone: name === measure ? "accent" : "faint" }))),
        hint(`Why: ${reason}.`),
        h("div.stack", {}, curves.map(paramCurve))),
      dcs && card("DCS: epsilon and delta", hint(`chosen: epsilon ${dcs.params.epsilon}, delta ${dcs.params.delta}`),
        dcsGrid("The coarse grid", dcs.grid, dcs.params),
        dcs.grid.refined && dcsGrid("Around its best cell", dcs.grid.refined, dcs.params),
        hint("Leave-one-out accuracy, in percent. The chosen cell is outlined."))),
  ];
}

function lossCurve({ loss, steps, seconds, series }) {
  const terms = Object.keys(loss[0]).filter((name) => name !== "step");
  const curve = (term, index) => plot(`SEAnet's ${term} loss`, [loss.map((point) => point.step), loss.map((point) => point[term])],
    [{ label: term, tone: tone(index) }], { height: 110, x: { name: "step", integers: true } });
  return card("SEAnet's loss, by step", hint(`${counted(steps, "step")} on ${seriesCount(series)}, ${seconds} s`), terms.map(curve));
}

function recallCurve({ recall = {}, summaries = {} }) {
  const curves = Object.entries(recall).filter(([, points]) => points.length);
  const tables = curves.map(([, points]) => [points.map((point) => point.examined), points.map((point) => point.recall)]);
  const [least, most] = extent(tables.flatMap(([examined]) => examined));
  const ticks = Array.from({ length: 32 }, (_, power) => 2 ** power).filter((tick) => tick >= least / 1.1 && tick <= most * 1.1);
  const line = ([k], index) => ({ label: `k ${k}`, tone: tone(index), dots: true });
  return card("Recall against effort", null,
    curves.length
      ? plot("Recall against effort", uPlot.join(tables), curves.map(line), {
        height: 240,
        x: { name: "examined", label: "series examined for a query", log: true, range: [least / 1.1, most * 1.1], ticks },
        y: { format: percent, range: (_, low) => [Math.max(0, low - 0.03), 1] },
      })
      : hint("At this size an exact search is as quick as an approximate one, so there is no curve."),
    Object.keys(summaries).length > 0 && [
      h("h3", {}, "True 10 neighbours among the 100 nearest summaries"),
      bars(Object.entries(summaries).map(([name, share]) => ({ name: SUMMARIES[name], share, text: percent(share) }))),
    ]);
}

const index = ({ summary, covered, report }) => [
  h("section.card.summary", {},
    figure(SUMMARIES[summary], "summary"), figure(whole(covered), "series covered"),
    report.bytes != null && figure(`${number(report.bytes / 1e6, 3)} MB`, "in size"),
    report.seconds != null && figure(`${report.seconds} s`, "to build")),
  h("div.pair", {}, report.training && lossCurve(report.training), recallCurve(report)),
];

/** A part that is drawn again when `read(collection)` changes, with a button for the job that changes it. */
function part(page, { title, action, route, read, draw }) {
  const [body, status] = [h("div.stack"), h("div")];
  const request = post(at(page.collection.name, route), {});
  let drawn;
  const update = () => {
    const state = JSON.stringify(read(page.collection));
    if (state !== drawn) put(body, draw(read(page.collection)));
    drawn = state;
  };
  const start = async () => {
    put(status);
    try {
      const job = await send(request, page.signal);
      await page.refresh();
      await finished(job, h("div"), page.signal); // the frame shows its progress; this is for its error
    } catch (error) {
      put(status, problem(error));
    }
  };
  update();
  page.changes.addEventListener("change", update);
  return h("section.stack", {}, h("div.row.spread", {}, h("h2", {}, title), button(action, start)), status, body, curlBox(request, action.toLowerCase()));
}

export const training = (page) => [
  hasLabels(page.collection) && part(page, {
    title: "Classifier", action: "Tune now", route: "/tune",
    read: (collection) => collection.classifier,
    draw: (state) => (state.tuned ? classifier(state) : h("div.card", {}, hint("Not tuned yet. Tuning starts by itself once there are two classes."))),
  }),
  part(page, {
    title: "Index", action: "Train and build now", route: "/index",
    read: (collection) => collection.index,
    draw: (state) => (state.report ? index(state) : h("div.card", {}, hint("No index yet, so searches scan every series. One is built by itself once there are a few thousand."))),
  }),
  curlBox(get(at(page.collection.name)), "all of these figures"),
];
