// The collections, and the place to drop a first file.

import { get, send } from "../api.js";
import { curlBox } from "../curl.js";
import { h } from "../dom.js";
import { collectionFacts, percent } from "../format.js";
import { importer } from "../importer.js";
import { titleOf } from "../jobs.js";
import { sparkline, thumbnailsRequest } from "../outlines.js";
import { link } from "../routes.js";
import { field, hint, problem, toneOf } from "../widgets.js";

const GLIMPSE = { limit: 3, stop: 2000 };

/** A name that no collection has yet, so that a dropped file never lands in another's. */
function nameFrom(filename, taken) {
  const stem = filename.replace(/(\.[^.]*)?(\.gz)?$/i, "").replace(/_train$/i, "").normalize("NFKD").replace(/\p{M}/gu, "");
  const base = stem.replace(/[^\w.-]+/g, "-").replace(/^[_.-]+|-+$/g, "").slice(0, 100) || "series";
  let name = base;
  for (let copy = 2; taken.has(name); copy++) name = `${base}-${copy}`;
  return name;
}

function tile(collection, signal) {
  const { name, classifier, active_jobs: [job] } = collection;
  const glimpse = h("div.glimpse");
  // Only tiles that come into sight are drawn, as there may be hundreds. One that cannot be stays blank.
  const watcher = new IntersectionObserver(async (entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    watcher.disconnect();
    const { series = [] } = await send(thumbnailsRequest(name, GLIMPSE), signal).catch(() => ({}));
    glimpse.append(...series.map((one) => sparkline(one, toneOf(collection, one.label))));
  }, { rootMargin: "400px" });
  watcher.observe(glimpse);
  signal.addEventListener("abort", () => watcher.disconnect());
  const state = job ? `${titleOf(job)}…` : classifier.tuned && `${percent(classifier.accuracy)} accurate`;
  return h("a.card.tile", { href: link(name) },
    h("div.row.spread", {}, h("h3.name", {}, name), state && h("span.badge", {}, state)), glimpse, hint(collectionFacts(collection)));
}

export async function home({ signal }) {
  const request = get("v1/collections");
  const { collections, unavailable = [] } = await send(request, signal);
  const taken = new Set([...collections, ...unavailable].map((one) => one.name));
  const name = h("input", {
    placeholder: "named after the file", autocapitalize: "off", pattern: "[A-Za-z0-9][\\w.\\-]{0,127}",
    title: "Letters, digits, _ . and -, starting with a letter or a digit",
  });
  const nameFor = (file) => name.reportValidity() && (name.value || nameFrom(file.name, taken));
  return [
    h("section.hero", {},
      h("div.stack", {},
        h("h1", {}, "Find series by their shape"),
        h("ol.steps", {},
          h("li", {}, h("strong", {}, "Drop in a file. "), "A series a row, a series a column, or a point a row."),
          h("li", {}, h("strong", {}, "Watch it train. "), "If the series have labels, a classifier is tuned to them."),
          h("li", {}, h("strong", {}, "Ask. "), "Classify another file, or draw a shape and see its neighbours.")),
        !taken.size && hint("No file at hand? Start the server with ", h("code", {}, "wavekin serve --demo"), ".")),
      h("div.card", {}, importer("Drop a file of time series here", signal, nameFor, field("Collection", name)))),
    taken.size > 0 && h("h2", {}, "Collections"),
    unavailable.map((one) => problem({ message: `${one.name}: ${one.error.message}` })),
    h("div.tiles.large", {}, collections.map((one) => tile(one, signal))),
    taken.size > 0 && curlBox(request),
  ];
}
