// A view with a query and its options on one side, and the answer on the other.

import { h } from "./dom.js";
import { searchOptions } from "./options.js";
import { picker } from "./picker.js";
import { keepInAddress } from "./routes.js";
import { form, slot } from "./widgets.js";

/** `answer(asked, fields, signal)` draws the reply to what the picker and the options give. */
export function workbench(page, { action, picking, options, intro, answer }) {
  const result = slot(page.signal);
  const run = () => result.show(async (signal) => {
    const asked = await source.read(signal);
    signal.throwIfAborted();
    if (result.isConnected) keepInAddress(asked.query.id ? asked.query : {});
    return answer(asked, fields.read(), signal, result);
  });
  const source = picker(page, { ...picking, run });
  const fields = searchOptions({ ...options, onChange: () => source.ready() && panel.checkValidity() && run() });
  // On a phone, the answer lies below the fold.
  const submit = () => run().then(() => result.offsetTop > panel.offsetTop && result.scrollIntoView());
  const panel = form("card.stack", submit, source.element, fields.element, h("button.primary", {}, action));
  if (source.ready()) run();
  else result.show(() => intro);
  return h("div.split", {}, panel, result);
}
