// A pattern's matches inside the stored series, each shown where it lies.

import { at, post, send } from "../api.js";
import { curlBox } from "../curl.js";
import { h, put } from "../dom.js";
import { counted, whole } from "../format.js";
import { hit, statsText } from "../neighbors.js";
import { lineOf, outlineOf, thumbnails } from "../outlines.js";
import { BUCKETS, viewer } from "../viewer.js";
import { card, channelSelect, choices, empty, hint } from "../widgets.js";
import { workbench } from "../workbench.js";

function moments(values) {
  const known = values.filter((value) => value != null);
  const mean = known.reduce((sum, value) => sum + value, 0) / known.length;
  return [mean, Math.sqrt(known.reduce((sum, value) => sum + (value - mean) ** 2, 0) / known.length)];
}

/** The query, moved onto a match. Where windows are normalised, it also takes the match's level and scale. */
function laidOver(pattern, match, span, normalised) {
  return (outline, channel) => {
    const [xs, ys] = lineOf(outline, channel);
    const window = ys.filter((_, index) => xs[index] >= match.offset && xs[index] < match.offset + span);
    if (!window.length) return null;
    const [ownXs, ownYs] = lineOf({ ...pattern, start: match.offset }, channel);
    const [[mean, spread], [ownMean, ownSpread]] = [moments(window), moments(ownYs)];
    return [ownXs, normalised ? ownYs.map((y) => mean + ((y - ownMean) * spread) / (ownSpread || 1)) : ownYs];
  };
}

async function matchesOf(collection, { query }, fields, signal) {
  const { name } = collection;
  const request = post(at(name, "/subsequences"), { ...fields, ...query });
  const reply = await send(request, signal);
  const { matches } = reply;
  if (!matches.length) {
    return empty("No matches", hint("No other stretch is as long as the query, free of gaps, and passes the filter."), curlBox(request));
  }
  const stored = post(at(name, "/outlines"), { ids: [query.id], start: query.start, stop: query.stop, buckets: BUCKETS });
  const pattern = query.id ? (await send(stored, signal)).series[0] : outlineOf(query.values, BUCKETS);
  const span = (query.stop ?? pattern.length) - pattern.start;
  const stretchOf = ({ offset }) => ({ start: offset, stop: offset + span });
  const pictures = await Promise.all(matches.map(async (one) => (await thumbnails(name, [one.id], signal, stretchOf(one)))[0]));
  const plots = h("div.stack");
  let [channel, viewers] = [0, []];

  function show(match, rank) {
    const marks = matches.filter((one) => one.id === match.id).map((one) => ({ ...stretchOf(one), time: one.time, strong: one === match }));
    const view = (options) => viewer(collection, pictures[rank], signal, { channels: () => [channel], marks, ...options });
    const close = view({ height: 230, overlay: laidOver(pattern, match, span, collection.normalize === "zscore") });
    const far = view({ height: 160 });
    viewers = [close, far];
    close.set(match.offset - span, match.offset + 2 * span);
    far.set(0, pictures[rank].length);
    put(plots,
      card(`Match ${rank + 1}, at point ${whole(match.offset)}${match.time == null ? "" : `, ${match.time}`}`, close.controls, close.element),
      card(`${counted(marks.length, "match", "matches")} in ${match.id}`, far.controls, far.element));
  }

  show(matches[0], 0);
  const pickChannel = (index) => {
    channel = index;
    viewers.forEach((one) => one.redraw());
  };
  const line = (one, rank) => hit(collection, one, pictures[rank], `at ${whole(one.offset)}`);
  return h("div.answer", {}, plots,
    card(counted(matches.length, "match", "matches"), channelSelect(collection, pickChannel) || h("span.hint", {}, "distance"),
      choices("hits", "Matches", matches, line, show), hint(statsText(reply)), curlBox(request)));
}

export const patterns = (page) =>
  workbench(page, {
    action: "Find the pattern",
    picking: { first: "Stored", stretches: true },
    options: { measures: ["euclidean", "dtw"], measure: "euclidean", k: { label: "Matches", value: 10, max: 50 } },
    answer: (asked, fields, signal) => matchesOf(page.collection, asked, fields, signal),
  });
