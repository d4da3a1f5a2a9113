// A grid of shaded numbers. It is a table, so that it can be read aloud and copied.

import { h } from "./dom.js";

/** `cell(row, column)` gives {text, title, shade from 0 to 1, tone?, chosen?}. */
export function heatmap({ rows, columns, rowTitle, columnTitle, cell }) {
  const head = (scope) => (name) => h("th", { scope, title: name }, h("span", {}, name));
  const shaded = ({ text, title, shade, tone = "accent", chosen }) =>
    h(`td${chosen ? ".chosen" : ""}`, { title, "--shade": shade, "--tone": `var(--${tone})` }, text);
  const upright = columns.length > 6 && columns.some((name) => name.length > 4);
  return h("div.scrolls", { tabindex: 0 }, h(`table.heat${columns.length > 16 ? ".dense" : ""}${upright ? ".upright" : ""}`, {},
    h("thead", {},
      h("tr", {}, h("td"), h("th.axis", { colspan: columns.length, scope: "colgroup" }, columnTitle)),
      h("tr", {}, h("th.axis", {}, rowTitle), columns.map(head("col")))),
    h("tbody", {}, rows.map((name, row) =>
      h("tr", {}, head("row")(name), columns.map((_, column) => shaded(cell(row, column))))))));
}
