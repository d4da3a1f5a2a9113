// The reply to a search: the query over its neighbours, their list, and the explanation of the one that is chosen.

import { at, post, send } from "./api.js";
import { curlBox } from "./curl.js";
import { h, put } from "./dom.js";
import { explanation } from "./explanation.js";
import { counted, measureText, metadataFacts, number, whole } from "./format.js";
import { lineOf, outlineOf, sparkline, sweeps, thumbnails } from "./outlines.js";
import { plot, zoomer } from "./plot.js";
import { link } from "./routes.js";
import { card, channelSelect, chip, choices, empty, facts, hint, shortened, slot, toneOf } from "./widgets.js";

const MOST_SWEEPS = 200; // of its own range, that a line can show in 600 pixels
const OVERLAID = 10;
const OVERLAID_VALUES = 200_000; // that are fetched for all but the chosen neighbour

export const statsText = (reply) =>
  `${measureText(reply)} · ${reply.stats.exact ? "exact" : "approximate"} · ${whole(reply.stats.examined)} examined in ${number(reply.stats.took_ms, 2)} ms`;

/** The line for a neighbour or a match in a list. */
export const hit = (collection, { id, label, distance }, outline, where) => [
  sparkline(outline, toneOf(collection, label)),
  h("span.about", {}, shortened(id), chip(collection, label)),
  h("span.amount", {}, number(distance), where && hint(where)),
];

export async function neighborsOf(collection, { query, title }, request, reply, signal) {
  const { neighbors } = reply;
  if (!neighbors.length) return empty("No neighbours", hint("No other series passes the filter."), curlBox(request));
  const pictures = await thumbnails(collection.name, neighbors.map((one) => one.id), signal);
  const backdrop = neighbors.slice(0, Math.min(OVERLAID, OVERLAID_VALUES / (collection.length * collection.channels)));
  const [overlay, explained, details, fetched] = [slot(signal), slot(signal), h("div.stack"), new Map()];
  let [chosen, channel, why] = [neighbors[0], 0];
  const zoom = zoomer(collection.length, () => {
    overlay.show(drawOverlay);
    why?.draw();
  });

  // The server gives both series as it compares them: normalised, resampled and with gaps filled.
  async function compared(neighbor) {
    if (!fetched.has(neighbor)) {
      fetched.set(neighbor, await send(post(at(collection.name, "/explain"), { ...query, neighbor: neighbor.id }), signal));
    }
    return fetched.get(neighbor);
  }

  async function drawOverlay() {
    const shown = [...backdrop.filter((one) => one !== chosen), chosen];
    const pairs = await Promise.all(shown.map(compared));
    const own = pairs[0].query[channel];
    const lines = shown.map((one) =>
      ({ tone: toneOf(collection, one.label), ...(one === chosen ? { label: one.id, width: 2 } : { alpha: 0.25, width: 1 }) }));
    const data = [own.map((_, index) => index), ...pairs.map((pair) => pair.neighbor[channel]), own];
    const { start, stop } = zoom.stretch();
    return [
      plot(`The query over ${counted(shown.length, "neighbour")}`, data, [...lines, { label: "query", tone: "ink", width: 2 }],
        { height: 210, x: zoom.axis(), onSelect: zoom.set }),
      stop - start < own.length && hint(`Zoomed in on ${whole(stop - start)} of ${counted(own.length, "point")}.`),
    ];
  }

  function draw() {
    overlay.show(drawOverlay);
    explained.show(async (fetching) => (why = await explanation(collection, query, chosen, reply, channel, zoom, fetching)).element);
    put(details,
      Object.keys(chosen.metadata).length > 0 && facts(metadataFacts(chosen.metadata)),
      h("a.name", { href: link(collection.name, "one", { id: chosen.id }) }, `Open ${chosen.id}`));
  }

  // A query that is too jagged to make out is shown from close up. If it cannot be had, the overlay says why.
  const own = await compared(chosen).then((pair) => pair.query[0], () => [0]);
  if (sweeps(lineOf(outlineOf(own, 600), 0)[1]) > MOST_SWEEPS) zoom.set(0, (own.length * MOST_SWEEPS) / 5 / sweeps(own));
  draw();
  const list = choices("hits", "Neighbours", neighbors, (one, rank) => hit(collection, one, pictures[rank]),
    (one) => ((chosen = one), draw()));
  return h("div.answer", {},
    h("div.stack", {},
      card(`Nearest to ${title}`, h("div.row", {}, channelSelect(collection, (index) => ((channel = index), draw())), zoom.controls),
        overlay, hint(statsText(reply)), curlBox(request)),
      explained),
    card(counted(neighbors.length, "neighbour"), h("span.hint", {}, "distance"), list, details));
}
