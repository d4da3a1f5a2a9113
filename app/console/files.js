// Taking a file from the user, with the options that say how to read it.

import { get, send } from "./api.js";
import { h } from "./dom.js";
import { button, field, select, slot } from "./widgets.js";

let described; // the OpenAPI file, once it is fetched

/** A view has one of these at most, and a file that is dropped anywhere on the page goes to it. */
export function dropZone(title, signal, onFile) {
  const input = h("input.unseen", { type: "file" });
  const zone = h("label.drop", {}, input, h("strong", {}, title),
    h("span.hint", {}, "or choose one: CSV, TSV, Excel, Parquet, Arrow, NumPy, JSON, .ts, .tsf or ARFF"));
  input.onchange = () => {
    const [file] = input.files;
    input.value = "";
    if (file) onFile(file);
  };
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      zone.classList.toggle("over", type === "dragover");
      if (type === "drop" && event.dataTransfer.files.length) onFile(event.dataTransfer.files[0]);
    }, { signal });
  }
  return zone;
}

function control({ name, schema, description }) {
  const { enum: values, type } = schema.anyOf?.[0] ?? schema;
  const options = type === "boolean" ? ["true", "false"] : values;
  const unset = schema.default ?? "automatic";
  const input = options
    ? select([["", unset], ...options.filter((value) => value !== unset).map((value) => [value, value])])
    : h("input", { placeholder: unset, autocapitalize: "off" });
  return field(name, Object.assign(input, { name }), description);
}

const namedIn = (message) => [...message.matchAll(/(\w+_\w+)|[Ss]et (\w+)(?: or (\w+))?|"(\w+)":/g)].flatMap((found) => found.slice(1));

/**
 * Fields for a route's parameters, from the API's own description, under the names that its errors use.
 * `offer(error)` unfolds those that the error names, beside any that are set already.
 */
export function readingOptions(route, signal) {
  const fields = slot(signal);
  const controls = () => [...fields.querySelectorAll("[name]")];
  const showOnly = (wanted) => {
    for (const one of controls()) one.parentNode.hidden = !wanted(one);
    all.hidden = controls().every(wanted);
  };
  const showAll = () => {
    showOnly(() => true);
    controls()[0].focus();
  };
  const all = Object.assign(button("Show all options", showAll, "small"), { hidden: true });
  let loaded;
  const load = () => (loaded ??= fields.show(async () => {
    described ??= await send(get("openapi.json"));
    const { parameters } = described.paths[`/v1/collections/{name}${route}`].post;
    return [h("div.fields.many", {}, parameters.filter((one) => one.in === "query" && one.name !== "filename").map(control)), all];
  }));
  const element = h("details", { ontoggle: load }, h("summary", {}, "How to read the file"), fields);

  async function offer({ message }) {
    await load();
    const named = namedIn(message).flatMap((name) => controls().filter((one) => one.name === name));
    if (!named.length) return;
    showOnly((one) => named.includes(one) || one.value);
    element.open = true;
    named[0].focus();
  }

  const read = () => Object.fromEntries(controls().filter((one) => one.value).map((one) => [one.name, one.value]));
  return { element, read, offer };
}

/** Save rows as a CSV file. Text that a spreadsheet would run gets an apostrophe, as in the server's exports. */
export function downloadCsv(filename, rows) {
  const cell = (value) =>
    typeof value === "string" ? `"${value.replace(/^(?=\s*[=+\-@]|[\t\r'])/, "'").replaceAll('"', '""')}"` : (value ?? "");
  const href = URL.createObjectURL(new Blob(["\uFEFF", ...rows.map((row) => `${row.map(cell)}\r\n`)], { type: "text/csv" }));
  h("a", { href, download: filename }).click();
  URL.revokeObjectURL(href);
}
