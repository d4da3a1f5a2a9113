// Series as the server outlines them: the least and the greatest value of each few points.

import { at, post, send } from "./api.js";
import { svg } from "./dom.js";

const THUMBNAIL = { buckets: 150, channels: 3 };

export const thumbnailsRequest = (name, which) => post(at(name, "/outlines"), { ...which, ...THUMBNAIL });

export async function thumbnails(name, ids, signal, stretch = {}) {
  return (await send(thumbnailsRequest(name, { ids, ...stretch }), signal)).series;
}

const channelsOf = (values) => (Array.isArray(values[0]) ? values : [values]);

export function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    low = Math.min(low, value ?? low);
    high = Math.max(high, value ?? high);
  }
  return [low, high];
}

/** How many times a line crosses its own range. A jagged one is drawn thinner, or it would be a solid block. */
export function sweeps(values) {
  const [low, high] = extent(values);
  const travel = values.reduce((sum, value, index) => sum + Math.abs((value ?? NaN) - (values[index - 1] ?? NaN) || 0), 0);
  return travel / (high - low) || 1;
}

/** The same form, for values that are at hand. */
export function outlineOf(values, buckets = THUMBNAIL.buckets) {
  const channels = channelsOf(values);
  const { length } = channels[0];
  const step = Math.ceil(length / buckets);
  const extremes = channels.map((points) =>
    Array.from({ length: Math.ceil(length / step) }, (_, index) => extent(points.slice(index * step, (index + 1) * step))));
  const side = (which) => extremes.map((pairs) => pairs.map((pair) => (isFinite(pair[which]) ? pair[which] : null)));
  return { length, start: 0, step, low: side(0), high: side(1) };
}

/** One channel as a line, [xs, ys], that touches both extremes of each bucket in the order of its trend. */
export function lineOf({ start, step, low, high }, channel) {
  const [lows, highs] = [low[channel], high[channel]];
  if (step === 1) return [lows.map((_, index) => start + index), lows];
  const middle = (index) => lows[index] + highs[index];
  const last = lows.length - 1;
  const falls = (index) => middle(Math.max(index - 1, 0)) > middle(Math.min(index + 1, last));
  return [
    lows.flatMap((_, index) => [start + index * step, start + (index + 0.5) * step]),
    lows.flatMap((least, index) => (falls(index) ? [highs[index], least] : [least, highs[index]])),
  ];
}

export function sparkline(outline, tone = "accent") {
  const path = (_, channel) => {
    const [, ys] = lineOf(outline, channel);
    const [low, high] = extent(ys);
    const point = (y, index) => `${((100 * index) / (ys.length - 1 || 1)).toFixed(1)} ${
      (high > low ? (100 * (high - y)) / (high - low) : 50).toFixed(1)}`;
    const d = ys.map((y, index) => (y == null ? "" : ys[index - 1] == null ? `M${point(y, index)}h0` : `L${point(y, index)}`));
    return svg("path", { d: d.join(""), opacity: channel ? 0.35 : 1, "stroke-width": Math.min(1.3, 0.1 + 24 / sweeps(ys)) });
  };
  const frame = { class: "spark", viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" };
  return svg("svg", { ...frame, "--tone": `var(--${tone})` }, outline.low.slice(0, THUMBNAIL.channels).map(path));
}
