// Small parts that every view uses.

import { h, put } from "./dom.js";
import { channelName } from "./format.js";
import { tone } from "./theme.js";

let made = 0;
export const uniqueId = () => `part-${made++}`;

export const card = (title, aside, ...body) =>
  h("section.card", {}, h("header", {}, h("h2", {}, title), aside), body);

export const hint = (...text) => h("p.hint", {}, text);
export const empty = (title, ...body) => h("div.empty", {}, h("h2", {}, title), body);
export const field = (label, control, help) => h("label.field", { title: help }, h("span", {}, label), control);
export const button = (label, onclick, kind = "") => h(`button${kind && `.${kind}`}`, { type: "button", onclick }, label);
export const figure = (value, caption) => h("div.figure", {}, h("strong", {}, value), h("span", {}, caption));

export const facts = (pairs) => h("dl.facts", {}, pairs.map(([name, text]) => h("div", {}, h("dt", {}, name), h("dd", {}, text))));

/** Ids mostly differ at their ends, so one that is too long loses its middle. */
export function shortened(id) {
  const [, head, tail] = id.match(/^(.*?)([ _-]?\d{1,7})?$/s);
  return h("span.id", { title: id }, h("span.name", {}, head), h("span", {}, tail));
}

/** An error. One that may pass gets a button that calls `retry`. */
export function problem(error, retry) {
  const passing = retry && (error.status === 0 || error.status >= 500);
  return h("div.problem", { role: "alert" }, h("p", {}, error.message), passing && button("Try again", retry));
}

export function form(kind, onsubmit, ...children) {
  const submit = (event) => {
    event.preventDefault();
    onsubmit();
  };
  return h(`form.${kind}`, { onsubmit: submit }, children);
}

/** `options` are pairs of a value and its text. */
export const select = (options, chosen, onchange) =>
  h("select", { onchange }, options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));

export function channelSelect(collection, onPick) {
  const options = Array.from({ length: collection.channels }, (_, index) => [index, channelName(collection, index)]);
  const control = select(options, 0, () => onPick(+control.value));
  control.ariaLabel = "Channel";
  return options.length > 1 && control;
}

/** Radio buttons, so that a list of any length is one stop for the Tab key, and arrows move within it. */
export function choices(kind, label, items, render, onPick, chosen = items[0]) {
  const name = uniqueId();
  const one = (item, index) =>
    h("label", {},
      h("input.unseen", { type: "radio", name, checked: item === chosen, onchange: () => onPick(item, index) }),
      render(item, index));
  return h(`div.choices.${kind}`, { role: "radiogroup", "aria-label": label }, items.map(one));
}

const ranks = new WeakMap();

/** A class has the same colour in every view of its collection. */
export function toneOf({ labels }, label) {
  if (!ranks.has(labels)) ranks.set(labels, new Map(Object.keys(labels).map((name, index) => [name, index])));
  if (!ranks.get(labels).size) return tone(0);
  return ranks.get(labels).has(label) ? tone(ranks.get(labels).get(label)) : "muted";
}

export const chip = (collection, label) =>
  label != null && h("span.chip", { "--tone": `var(--${toneOf(collection, label)})`, title: label }, label);

/** `rows` are {name, share, text, tone}. */
export const bars = (rows) =>
  h("div.bars", {}, rows.map((row) => [
    h("span.name", {}, row.name),
    h("span.track", { "--share": row.share, "--tone": `var(--${row.tone ?? "accent"})` }),
    h("span.amount", {}, row.text),
  ]));

export const table = (heads, rows) =>
  h("div.scrolls", { tabindex: 0 }, h("table.list", {},
    h("thead", {}, h("tr", {}, heads.map((head) => h("th", { scope: "col" }, head)))),
    h("tbody", {}, rows.map((row) => h("tr", {}, row.map((cell) => h("td", {}, cell)))))));

/**
 * A place for what is still being fetched. `show(work)` fills it with what `work(signal)` gives, or with its error.
 * The old content stays meanwhile, and a later call cancels an earlier one.
 */
export function slot(outer, first) {
  const element = h("div.slot");
  let running;
  element.show = async (work) => {
    running?.abort();
    running = new AbortController();
    const signal = AbortSignal.any([outer, running.signal]);
    element.ariaBusy = "true";
    let content;
    try {
      content = await work(signal);
    } catch (error) {
      if (error instanceof TypeError) reportError(error); // a fault in the console itself
      content = problem(error, () => element.show(work));
    }
    if (signal.aborted) return;
    put(element, content).ariaBusy = "false";
  };
  if (first) element.show(first);
  return element;
}
