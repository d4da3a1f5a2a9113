// The frame around a collection's views: its facts, its tabs, and its jobs as they run.

import { at, get, pause, send } from "../api.js";
import { h, put } from "../dom.js";
import { collectionFacts, hasLabels, measurePhrase, percent } from "../format.js";
import { importReport } from "../importer.js";
import { jobRow } from "../jobs.js";
import { go, link } from "../routes.js";
import { empty, hint, problem } from "../widgets.js";
import { accuracy } from "./accuracy.js";
import { classify } from "./classify.js";
import { clusters } from "./clusters.js";
import { data } from "./data.js";
import { one } from "./one.js";
import { patterns } from "./patterns.js";
import { search } from "./search.js";
import { series } from "./series.js";
import { training } from "./training.js";

// `whole` views compare whole series, which recordings do not allow. `labels` views need classes.
// A view with a `job` shows the progress of that kind itself, and one with a `tab` lies under another's.
const VIEWS = new Map(Object.entries({
  series: { title: "Series", draw: series },
  one: { tab: "series", draw: one },
  search: { title: "Search", draw: search, whole: true },
  classify: { title: "Classify", draw: classify, whole: true, labels: true },
  patterns: { title: "Patterns", draw: patterns },
  accuracy: { title: "Accuracy", draw: accuracy, whole: true, labels: true, job: "evaluate" },
  clusters: { title: "Clusters", draw: clusters, whole: true, job: "cluster" },
  training: { title: "Training", draw: training, whole: true },
  data: { title: "Data and jobs", draw: data },
}));

const suits = (view, collection) => !view.whole || collection.lengths !== "any";

function content(view, page) {
  const { collection } = page;
  const toData = h("a.button.primary", { href: link(collection.name, "data") }, "Import a file");
  if (!collection.count && view.draw !== data) return empty("This collection has no series yet", toData);
  if (view.labels && !hasLabels(collection)) {
    return empty("These series have no labels",
      hint("Classes come from a column such as “label” or “class”. For one with another name, set label_column when you import."), toData);
  }
  return view.draw(page);
}

/** What a newcomer can do once the import is over. */
function nextStep({ name, classifier, lengths, active_jobs: jobs }) {
  const step = (view, text) => h("a.button.primary", { href: link(name, view) }, text);
  if (classifier.tuned) {
    const verdict = `It uses ${measurePhrase(classifier.measure)}, with an accuracy of ${percent(classifier.accuracy)} in cross-validation.`;
    return [h("p", {}, h("strong", {}, "The classifier is trained. "), verdict), step("classify", "Classify a file or a drawing")];
  }
  const ready = jobs.length ? "You can search already, while this runs." : "It is ready to search.";
  return [h("p", {}, ready), lengths === "any" ? step("patterns", "Find a pattern") : step("search", "Find neighbours")];
}

/** Keep `page.collection` current, and tell `page.changes` each time that it is read. */
async function follow(page, onError) {
  for (;;) {
    await pause(page.collection.active_jobs.length ? 500 : 3000);
    if (page.signal.aborted) return;
    if (!document.hidden) await page.refresh().catch(onError);
  }
}

export async function collectionView({ name, view: asked, params, signal }) {
  const read = () => send(get(at(name)), signal);
  const page = { collection: await read(), params, signal, changes: new EventTarget() };
  const view = VIEWS.has(asked) && suits(VIEWS.get(asked), page.collection) ? VIEWS.get(asked) : VIEWS.get("series");
  const [facts, jobs, trouble, next, rows] = [hint(), h("div.jobs"), h("div"), h("div.row.spread.next"), new Map()];
  const report = importReport(name);
  report?.append(jobs, next);

  function update() {
    const { collection } = page;
    const active = collection.active_jobs.filter((job) => job.kind !== view.job);
    for (const [id, row] of rows) {
      if (active.some((job) => job.id === id)) continue;
      row.remove();
      rows.delete(id);
    }
    for (const job of active) {
      if (!rows.has(job.id)) rows.set(job.id, jobs.appendChild(jobRow(job)));
      rows.get(job.id).follow(job);
    }
    const step = h("div", {}, nextStep(collection));
    if (step.textContent !== next.textContent) put(next, ...step.children);
    put(facts, collectionFacts(collection));
    put(trouble);
  }

  page.refresh = async () => {
    const wasEmpty = !page.collection.count;
    page.collection = await read();
    if (wasEmpty && page.collection.count && view.draw !== data) return go(location.hash);
    update();
    page.changes.dispatchEvent(new Event("change"));
  };
  update();
  follow(page, (error) => trouble.textContent === error.message || put(trouble, problem(error)));
  const current = VIEWS.get(view.tab) ?? view;
  const tabs = [...VIEWS].filter(([, other]) => other.title && suits(other, page.collection)).map(([key, other]) =>
    h("a", { href: link(name, key), "aria-current": other === current && "page" }, other.title));
  return [
    h("div.heading", {}, h("h1.name", {}, name), facts),
    h("nav.tabs", { "aria-label": "Views" }, tabs),
    trouble,
    report ?? jobs,
    await content(view, page),
  ];
}
