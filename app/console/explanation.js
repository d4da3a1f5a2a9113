// Why a query and one neighbour are as far apart as they are.

import { at, post, send } from "./api.js";
import { curlBox } from "./curl.js";
import { h, put } from "./dom.js";
import { counted, MEASURES, number } from "./format.js";
import { extent } from "./outlines.js";
import { plot } from "./plot.js";
import { color } from "./theme.js";
import { card, choices, hint, toneOf } from "./widgets.js";

const place = (chart, x, y) => [chart.valToPos(x, "x", true), chart.valToPos(y, "y", true)];

function trace(chart, points) {
  chart.ctx.beginPath();
  for (const point of points) chart.ctx.lineTo(...place(chart, ...point));
}

/** A stretch of a series as points, about one a pixel at most: a canvas is slow to fill an outline of millions. */
function along(chart, values, start, length) {
  const every = Math.ceil((chart.scales.x.max - chart.scales.x.min) / chart.bbox.width);
  const point = (_, step) => {
    const index = start + Math.min(step * every, length - 1);
    return [index, values[index]];
  };
  return Array.from({ length: Math.ceil((length - 1) / every) + 1 }, point);
}

const thinned = (items, most) => items.filter((_, index) => index % Math.ceil(items.length / most) === 0);

/** Lines between aligned points, as many as there is room for. */
function paintPath(chart, path, query, neighbor) {
  const { ctx, scales: { x }, bbox } = chart;
  const seen = path.filter(([own, other]) => Math.max(own, other) >= x.min && Math.min(own, other) <= x.max);
  Object.assign(ctx, { strokeStyle: color("muted", 0.4), lineWidth: uPlot.pxRatio });
  for (const [own, other] of thinned(seen, bbox.width / (3.5 * uPlot.pxRatio))) {
    trace(chart, [[own, query[own]], [other, neighbor[other]]]);
    ctx.stroke();
  }
}

function paintGaps(chart, query, neighbor, tone) {
  const { min, max } = chart.scales.x;
  trace(chart, [...along(chart, query, min, max - min + 1), ...along(chart, neighbor, min, max - min + 1).reverse()]);
  chart.ctx.fillStyle = color(tone, 0.16);
  chart.ctx.fill();
}

/** A ribbon from each phrase to the stretch of the source that it copies, and a dot for each point that has none. */
function paintPhrases(chart, phrases, spelled, source) {
  const { ctx, scales: { x } } = chart;
  const seen = phrases.filter(([start, length]) => start + length >= x.min && start <= x.max);
  let ribbons = 0;
  for (const [start, length, origin] of thinned(seen, chart.bbox.width)) {
    if (origin == null) {
      ctx.fillStyle = color("bad");
      ctx.beginPath();
      ctx.arc(...place(chart, start, spelled[start]), (seen.length > 300 ? 1.5 : 3) * uPlot.pxRatio, 0, 2 * Math.PI);
    } else {
      ctx.fillStyle = color(ribbons++ % 2 ? "accent" : "good", 0.26);
      trace(chart, [...along(chart, spelled, start, length), ...along(chart, source, origin, length).reverse()]);
    }
    ctx.fill();
  }
}

function phrasesText({ distance, phrases }) {
  const count = (side) => side.reduce((sum, channel) => sum + channel.length, 0);
  const back = phrases.neighbor ? `, and ${counted(count(phrases.neighbor), "phrase")} the other way round` : "";
  return `It takes ${counted(count(phrases.query), "phrase")} of the neighbour to spell the query${back}, so the score is ` +
    `${number(distance, 9)}. A ribbon joins each phrase to the stretch that it copies. A dot is a point that no phrase covers, and counts as one.`;
}

/** Without it, a radius of 0 looks like a fault in the plot. */
function radiusText({ classifier }, { params: { radius } }) {
  if (radius == null) return "";
  const which = classifier.measures?.dtw?.params.radius === radius ? "tuned radius" : "radius";
  return ` The ${which} is ${number(radius, 9)}${radius ? "" : ", which allows no warping, so every line is upright"}.`;
}

function caption(reply, standsIn) {
  if (reply.phrases) return phrasesText(reply);
  const distance = `${MEASURES[reply.measure]} distance ${number(reply.distance)}`;
  if (standsIn) return `The learned measure compares features, so it aligns no points. This is how DTW aligns the two, at ${distance}.`;
  if (reply.paths) return `Lines join the points that are compared. An upright one needs no warping. ${distance}.`;
  return `Each point is compared with the one at the same place. ${distance}, the root of the summed squared gaps.`;
}

/** Gives {element, draw}. It shows the stretch that `zoom` has, and `draw()` follows a change in that. */
export async function explanation(collection, query, neighbor, { measure, params }, channel, zoom, signal) {
  const standsIn = measure === "learned";
  const how = standsIn ? { measure: "dtw" } : { measure, params };
  const request = post(at(collection.name, "/explain"), { ...query, neighbor: neighbor.id, ...how });
  const reply = await send(request, signal);
  const tone = toneOf(collection, neighbor.label);
  const [own, other] = [reply.query[channel], reply.neighbor[channel]];
  // Apart from Euclidean gaps, the two are drawn one above the other, with room for the lines between them.
  const [[ownLow, ownHigh], [otherLow, otherHigh]] = [extent(own), extent(other)];
  const lift = reply.paths || reply.phrases ? otherHigh - ownLow + (0.1 * (ownHigh - ownLow + otherHigh - otherLow) || 1) : 0;
  const lifted = own.map((value) => value + lift);
  let spelled = "query";

  const under = (chart) => {
    if (reply.paths) paintPath(chart, reply.paths[channel] ?? reply.paths[0], lifted, other);
    else if (reply.phrases) paintPhrases(chart, reply.phrases[spelled][channel], ...(spelled === "query" ? [lifted, other] : [other, lifted]));
    else paintGaps(chart, own, other, tone);
  };
  const lines = [{ label: "query", tone: "ink", format: (value) => number(value - lift) }, { label: neighbor.id, tone }];
  const holder = h("div");
  const draw = () => put(holder,
    plot(`The query against ${neighbor.id}`, [own.map((_, index) => index), lifted, other], lines, {
      height: 250, x: zoom.axis(), y: { blank: lift > 0 }, under, onSelect: zoom.set,
    }));
  draw();
  const direction = reply.phrases?.neighbor && choices("segments", "Which series is spelled", ["query", "neighbor"],
    (side) => (side === "query" ? "Spell the query" : "Spell the neighbour"),
    (side) => {
      spelled = side;
      draw();
    });
  const title = reply.phrases ? "DCS phrases" : reply.paths ? `${MEASURES[reply.measure]} alignment` : "Point by point";
  return { element: card(title, direction, holder, hint(caption(reply, standsIn), radiusText(collection, reply)), curlBox(request)), draw };
}
