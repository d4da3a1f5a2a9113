// Importing a file: the upload, the job, and a second try with other options.

import { at, send, upload } from "./api.js";
import { curlBox } from "./curl.js";
import { h, put } from "./dom.js";
import { dropZone, readingOptions } from "./files.js";
import { counted, seriesCount } from "./format.js";
import { finished, progressRow } from "./jobs.js";
import { go, link } from "./routes.js";
import { button, hint, problem } from "./widgets.js";

const GUESSES = ["format", "layout", "id_column", "label_column", "time_column", "channel_column", "delimiter"];
const latest = new Map(); // by collection: an import that has not been reported yet

/** `nameFor(file)` gives the collection, or nothing if the user has to mend it first. */
export function importer(title, signal, nameFor, ...fields) {
  const [status, options] = [h("div.stack"), readingOptions("/imports", signal)];
  let running;

  // Leaving the view does not end an upload: only Cancel does, or another file.
  async function start(file) {
    const name = nameFor(file);
    if (!name) return;
    running?.abort();
    const own = (running = new AbortController());
    const request = upload(at(name, "/imports"), file, options.read());
    const [place, sending] = [h("div"), progressRow(`Sending ${file.name}`, () => own.abort())];
    put(status, put(place, sending), curlBox(request));
    try {
      const result = await finished(await send(request, own.signal, sending.update), place, own.signal);
      latest.set(name, { result, request });
      if (!signal.aborted) go(link(name));
    } catch (error) {
      if (own.signal.aborted) return place.isConnected && put(status);
      put(place, problem(error), button(`Import ${file.name} again`, () => start(file), "primary"));
      options.element.open ||= error.status === 422;
    }
  }

  return h("div.stack", {}, dropZone(title, signal, start), status, fields, options.element);
}

/** What the last import into a collection did, and how its file was read. It is given once. */
export function importReport(name) {
  if (!latest.has(name)) return null;
  const { result, request } = latest.get(name);
  latest.delete(name);
  const counts = ["created", "replaced", "appended", "unchanged"].filter((kind) => result[kind]);
  const guesses = GUESSES.filter((option) => result[option] != null).map((option) => `${option} ${JSON.stringify(result[option])}`);
  return h("section.card.success", { role: "status" },
    h("p", {}, h("strong", {}, `Imported ${request.file.name}: `),
      counts.map((kind) => `${seriesCount(result[kind])} ${kind}`).join(", ") || counted(0, "change"), "."),
    hint(`Read with ${guesses.join(", ")}. `, result.notes.join(" ")),
    curlBox(request));
}
