// Importing a file: the upload, the job, and a second try with other options.

import { at, send, upload } from "./api.js";
import { curlBox } from "./curl.js";
import { h, put } from "./dom.js";
import { dropZone, readingOptions } from "./files.js";
import { importCounts, whole } from "./format.js";
import { finished, progressRow } from "./jobs.js";
import { go, link } from "./routes.js";
import { form, hint, problem } from "./widgets.js";

const GUESSES = ["format", "layout", "id_column", "label_column", "time_column", "channel_column", "delimiter"];
const NAMED = 12; // of the columns that were kept as metadata
const latest = new Map(); // by collection: an import that has not been reported yet

/** `nameFor(file)` gives the collection, or nothing if the user has to mend it first. */
export function importer(title, signal, nameFor, ...fields) {
  const [status, options] = [h("div.stack"), readingOptions("/imports", signal)];
  let running, waiting; // the latter is a file that goes on with Enter or its button

  function hold(file, text) {
    waiting = file;
    return h("button.primary", {}, text);
  }

  // Leaving the view does not end an upload: only Cancel does, or another file.
  async function start(file) {
    const name = nameFor(file);
    running?.abort();
    waiting = null;
    if (!name) return put(status, h("div", {}, hold(file, `Import ${file.name}`)));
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
      put(place, problem(error), hold(file, `Import ${file.name} again`));
      options.offer(error);
    }
  }

  return form("stack", () => waiting && start(waiting), dropZone(title, signal, start), status, fields, options.element);
}

/** What the last import into a collection did, and how its file was read. It is given once. */
export function importReport(name) {
  if (!latest.has(name)) return null;
  const { result, request } = latest.get(name);
  latest.delete(name);
  const guess = (option) => (result[option] === "none" ? `no ${option.replace("_", " ")}` : `${option} ${JSON.stringify(result[option])}`);
  const guesses = GUESSES.filter((option) => result[option] != null).map(guess);
  const columns = result.metadata_columns ?? [];
  const kept = columns.slice(0, NAMED).map((column) => JSON.stringify(column)).join(", ");
  return h("section.card.success", { role: "status" },
    h("p", {}, h("strong", {}, `Imported ${request.file.name}: `), importCounts(result), "."),
    hint(`Read with ${guesses.join(", ")}. `,
      kept && `Kept as metadata: ${kept}${columns.length > NAMED ? ` and ${whole(columns.length - NAMED)} more` : ""}. `,
      result.notes.join(" ")),
    curlBox(request));
}
