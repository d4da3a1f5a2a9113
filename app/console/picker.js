// Where a query comes from: the collection, a file, a drawing or the clipboard.

import { at, post, send, upload } from "./api.js";
import { h, put } from "./dom.js";
import { drawingPad } from "./drawing.js";
import { dropZone, readingOptions } from "./files.js";
import { seriesCount } from "./format.js";
import { outlineOf, sparkline, thumbnailsRequest } from "./outlines.js";
import { pastedValues } from "./pasting.js";
import { button, choices, field, hint, shortened, slot, toneOf } from "./widgets.js";

const SHOWN = 9;

const gallery = (collection, items, outline, onPick, chosen) =>
  choices("gallery", "Series", items, (one) => [sparkline(outline(one), toneOf(collection, one.label)), shortened(one.id)],
    onPick, chosen);

// Each source gives {element, read, ready}. `ready()` says whether it has a query yet.

function stored({ collection, params, signal, stretches, run }) {
  const id = h("input", { value: params.id, autocapitalize: "off", onchange: run });
  const [start, stop] = ["start", "stop"].map((name) => h("input", { type: "number", min: 0, value: params[name], onchange: run }));
  const pick = (series) => {
    id.value = series.id;
    const span = Math.min(256, Math.ceil(series.length / 4));
    start.value = (series.length - span) >> 1;
    stop.value = +start.value + span;
  };
  const pictures = slot(signal);
  let next;
  const more = button("Show others", () => page(next), "small");
  const page = (cursor) => pictures.show(async (fetching) => {
    const { series, next_cursor } = await send(thumbnailsRequest(collection.name, { cursor, limit: SHOWN }), fetching);
    [next, more.hidden] = [next_cursor, !cursor && !next_cursor];
    if (!id.value && series.length) pick(series[0]);
    const chosen = series.find((one) => one.id === id.value) ?? null;
    return gallery(collection, series, (one) => one, (one) => (pick(one), run()), chosen);
  });
  const loaded = page();
  const read = async () => {
    await loaded;
    if (!id.value) throw new Error("Pick a series, or type its id.");
    const stretch = stretches && { start: +start.value, stop: stop.value ? +stop.value : undefined };
    return { query: { id: id.value, ...stretch }, title: id.value };
  };
  const element = h("div.stack", {}, pictures,
    h("div.fields", {}, field("Id", id), more),
    stretches && h("div.fields", {}, field("Start", start), field("Stop", stop)));
  return { element, read, ready: () => true };
}

function fromFile({ collection, signal, run, wholeFile, onDrop, isShown }) {
  const [status, options] = [h("div.stack"), readingOptions("/parse", signal)];
  let file, parsed, chosen;

  function showPage(first) {
    const some = parsed.series.slice(first, first + SHOWN);
    const next = first + SHOWN < parsed.series.length ? first + SHOWN : 0;
    const others = button("Show others", () => showPage(next).focus(), "small");
    put(status, hint(`${file.name}: ${seriesCount(parsed.series.length)}`), !wholeFile && [
      gallery(collection, some, (one) => outlineOf(one.values), (one) => ((chosen = one), run()), chosen),
      parsed.series.length > SHOWN && others,
    ]);
    return others;
  }

  async function read(fetching) {
    if (!file) throw new Error("Choose a file first.");
    const request = upload(at(collection.name, "/parse"), file, options.read());
    if (parsed?.request.file !== file || JSON.stringify(parsed.request.params) !== JSON.stringify(request.params)) {
      put(status);
      parsed = null;
      try {
        parsed = { request, ...(await send(request, fetching)) };
      } catch (error) {
        options.offer(error);
        throw error;
      }
      parsed.series.forEach((one) => (one.id ??= one.place));
      [chosen] = parsed.series;
      showPage(0);
    }
    return { query: { values: chosen.values }, title: chosen.id, file: parsed };
  }

  const zone = dropZone("Drop a file", signal, (dropped) => {
    if (!isShown()) return; // a view that is kept for later still hears of drops
    file = dropped;
    onDrop();
  });
  return { element: h("div.stack", {}, zone, status, options.element), read, ready: () => file };
}

function drawn({ collection, stretches, run }) {
  const usual = stretches ? Math.min(128, Math.ceil((collection.length ?? 512) / 4)) : collection.length;
  const length = h("input", { type: "number", min: 2, max: 100_000, value: Math.max(2, usual), onchange: run });
  let touched = false;
  const pad = drawingPad(collection, () => ((touched = true), run()));
  const read = async (fetching) => {
    const first = post(at(collection.name, "/outlines"), { limit: 1, buckets: 1 });
    const like = collection.normalize === "none" && (await send(first, fetching)).series[0];
    return { query: { values: pad.values(stretches ? +length.value : usual, like) }, title: "your drawing" };
  };
  return { element: h("div.stack", {}, pad.element, stretches && field("Length in points", length)), read, ready: () => touched };
}

function pasted({ collection }) {
  const placeholder = collection.channels > 1 ? "A row or a column of numbers for each channel" : "0.1, 0.4, 1.2, …";
  const text = h("textarea.code", { rows: 6, placeholder, spellcheck: "false" });
  const read = () => ({ query: { values: pastedValues(text.value, collection.channels) }, title: "the pasted series" });
  return { element: field("Values", text), read, ready: () => text.value };
}

/**
 * `read(signal)` gives {query, title, file?}, and `run` is called when that has changed. With `stretches`, a query
 * may have any length. With `wholeFile`, the view lists a file's series itself.
 */
export function picker(page, { first, run, stretches = false, wholeFile = false }) {
  const onDrop = () => {
    tabs.querySelectorAll("input")[Object.keys(sources).indexOf("File")].click();
    run();
  };
  const context = { ...page, run, stretches, wholeFile, onDrop, isShown: () => tabs.isConnected };
  const sources = { Stored: stored(context), File: fromFile(context), Draw: drawn(context), Paste: pasted(context) };
  let current = page.params.id ? "Stored" : first;
  const body = h("div", {}, sources[current].element);
  const ready = () => sources[current].ready();
  const tabs = choices("segments", "Where the query comes from", Object.keys(sources), (name) => name, (name) => {
    put(body, sources[(current = name)].element);
  }, current);
  return { element: h("div.stack", {}, tabs, body), read: (signal) => sources[current].read(signal), ready };
}
