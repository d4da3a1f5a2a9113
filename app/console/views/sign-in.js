// Shown in place of any view when the API asks for a key.

import { key } from "../api.js";
import { h } from "../dom.js";
import { go } from "../routes.js";
import { field, form, hint, problem } from "../widgets.js";

export function signIn() {
  const refused = key.get();
  key.set(null);
  const input = h("input", {
    type: "password", required: true, autofocus: true, autocomplete: "off",
    pattern: "[ -~]+", title: "A key has only ASCII characters",
  });
  const submit = () => {
    key.set(input.value.trim());
    go(location.hash || "#/");
  };
  return form("card.stack.narrow", submit,
    h("h1", {}, "This server needs a key"),
    hint("Use the server's WAVEKIN_API_KEY, or a key from “wavekin keys”. It is kept until you close this tab."),
    refused && problem({ message: "The server does not accept that key. It may be mistyped or revoked." }),
    field("API key", input),
    h("button.primary", {}, "Continue"));
}
