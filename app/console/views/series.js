// A collection's series, a page at a time.

import { send } from "../api.js";
import { curlBox } from "../curl.js";
import { h } from "../dom.js";
import { counted, whole } from "../format.js";
import { filterInput, filterOf } from "../options.js";
import { sparkline, thumbnailsRequest } from "../outlines.js";
import { go, link } from "../routes.js";
import { button, chip, empty, field, form, hint, shortened, slot, toneOf } from "../widgets.js";

const PAGE = 30;
const CLASSES = 12; // that get a shortcut

function shortcuts({ name, labels, count: total }, current) {
  const largest = Object.entries(labels).sort((a, b) => b[1] - a[1]);
  const shortcut = (filter, ...content) =>
    h("a.pill", { href: link(name, "series", { filter }), "aria-current": filter === current && "true" }, content);
  return h("div.row", {},
    (largest.length > 0 || Boolean(current)) && shortcut(undefined, "All", h("span.badge", {}, whole(total))),
    largest.slice(0, CLASSES).map(([label, count]) =>
      shortcut(JSON.stringify({ label }), chip({ labels }, label), h("span.badge", {}, whole(count)))),
    largest.length > CLASSES && hint(`and ${whole(largest.length - CLASSES)} more`));
}

export function series({ collection, params, signal }) {
  const { name } = collection;
  const [id, filter] = [h("input", { required: true, autocapitalize: "off" }), filterInput(params.filter)];
  const tile = (one) => h("a.card.tile", { href: link(name, "one", { id: one.id }) },
    sparkline(one, toneOf(collection, one.label)),
    h("div.row.spread", {}, shortened(one.id), chip(collection, one.label)),
    collection.lengths !== "equal" && hint(counted(one.length, "point")));

  async function page(fetching) {
    const request = thumbnailsRequest(name, { cursor: params.cursor, limit: PAGE, filter: filterOf(params.filter) });
    const { series: found, next_cursor: cursor } = await send(request, fetching);
    return [
      found.length
        ? h(`div.tiles${collection.lengths === "any" ? ".large" : ""}`, {}, found.map(tile))
        : empty("No series passes this filter", hint("A key that a series lacks matches only {\"$exists\": false}.")),
      h("div.row", {},
        params.cursor && [h("a.button", { href: link(name, "series", { filter: params.filter }) }, "First page"), button("Back", () => history.back())],
        cursor && h("a.button", { href: link(name, "series", { ...params, cursor }) }, "Next page")),
      curlBox(request),
    ];
  }

  return [
    h("div.toolbar", {},
      shortcuts(collection, params.filter),
      form("inline", () => go(link(name, "series", { filter: filter.value || null })), field("Filter", filter), h("button", {}, "Apply")),
      form("inline", () => go(link(name, "one", { id: id.value })), field("Id", id), h("button", {}, "Open"))),
    slot(signal, page),
  ];
}
