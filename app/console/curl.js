// A request as a command for a POSIX shell. It names the key's variable, and never holds the key.

import { key, urlOf } from "./api.js";
import { h, put } from "./dom.js";

const LONGEST_ARGUMENT = 20_000;
const LONGEST_SHOWN = 300_000;

export const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** With `piped`, the body comes from the command before. */
export function curl(request, piped = false) {
  const body = request.json && JSON.stringify(request.json);
  const lines = [`curl ${request.method === "DELETE" ? "-X DELETE " : ""}${quoted(urlOf(request))}`];
  if (key.get()) lines.push('-H "Authorization: Bearer $WAVEKIN_API_KEY"');
  if (request.file) lines.push(`--data-binary ${quoted(`@./${request.file.name}`)}`);
  else if (piped) lines.push("--data-binary @-");
  else if (body?.length > LONGEST_ARGUMENT) lines.push(`--data-binary @- <<'JSON'\n${body}\nJSON`);
  else if (body) lines.push(`-d ${quoted(body)}`);
  return lines.join(" \\\n  ");
}

/** `call` is a request, or a command that is written already. */
export function curlBox(call, purpose) {
  const text = () => (typeof call === "string" ? call : curl(call));
  const shown = h("pre", { tabindex: 0 });
  const copy = async () => {
    await navigator.clipboard.writeText(text());
    put(button, "Copied");
  };
  const button = navigator.clipboard && h("button.small", { type: "button", onclick: copy }, "Copy");
  const show = (command) => put(shown, command.length > LONGEST_SHOWN ? "This is too long to show. Copy it." : command);
  return h("details.curl", { ontoggle: () => show(text()) }, h("summary", {}, "curl", purpose && `: ${purpose}`), h("div", {}, shown, button));
}
