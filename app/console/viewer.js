// One stored series, of any length. Each zoom fetches an outline of just the stretch that is shown.

import { at, post, send } from "./api.js";
import { curlBox } from "./curl.js";
import { channelName, counted, whole } from "./format.js";
import { lineOf } from "./outlines.js";
import { plot, zoomer } from "./plot.js";
import { color } from "./theme.js";
import { timeline } from "./timeline.js";
import { hint, slot, toneOf } from "./widgets.js";

export const BUCKETS = 1500;

function paintMarks(chart, marks, place) {
  const { ctx, bbox } = chart;
  for (const { start, stop, time, strong } of marks) {
    const from = place(start, time);
    const [left, right] = [from, Math.max(from, place(stop - 1))].map((x) => chart.valToPos(x, "x", true));
    const width = Math.max(right - left, 4 * uPlot.pxRatio);
    const thin = width < 12 * uPlot.pxRatio; // and so easy to miss, unless it is darker
    ctx.fillStyle = color("mark", (thin ? 0.45 : 0.08) * (strong ? 2.2 : 1));
    ctx.fillRect((left + right - width) / 2, bbox.top, width, bbox.height);
  }
}

/**
 * `series` is {id, length, label}, and `channels()` says which to plot. `marks` are stretches to shade, and
 * `overlay(outline, channel)` may give a second line as [xs, ys].
 */
export function viewer(collection, series, signal, { channels, marks = [], overlay, height, withCurl, onZoom }) {
  const element = slot(signal);
  let latest;

  function draw(outline, channel, [start, stop], { place, axis }) {
    const own = lineOf(outline, channel);
    const extra = overlay?.(outline, channel);
    const name = collection.channels > 1 ? channelName(collection, channel) : series.id;
    const lines = [{ label: name, tone: toneOf(collection, series.label), dots: stop - start < 40 }];
    const [points, ...ys] = extra ? uPlot.join([own, extra]) : own;
    const xs = points.map((point) => place(point));
    const pointAt = (x) => Math.floor(points[Math.max(0, xs.findLastIndex((one) => one <= x))]);
    const time = (point) => outline.times?.[Math.floor((point - start) / outline.step)];
    const reading = (point) => whole(point) + (time(point) == null ? "" : `, ${time(point)}`);
    return plot(`Plot of ${name}`, [xs, ...ys], extra ? [...lines, { label: "query", tone: "ink" }] : lines, {
      height,
      x: { ...axis, range: zoom.axis().range.map((point) => place(point)), reading: (x) => reading(pointAt(x)) },
      under: (chart) => paintMarks(chart, marks, place),
      onSelect: (from, to) => zoom.set(pointAt(from), pointAt(to) + 1),
    });
  }

  function render({ request, outline, stretch: [start, stop] }) {
    const { times, step } = outline;
    const along = timeline(outline);
    return [
      channels().map((channel) => draw(outline, channel, [start, stop], along)),
      hint(
        `Points ${whole(start)} to ${whole(stop - 1)} of ${whole(series.length)}`,
        times && `, from ${times[0]} to ${step > 1 ? "about " : ""}${times.at(-1)}`,
        step > 1 && `, as the extremes of every ${counted(step, "point")}`,
        ". Drag to zoom."),
      withCurl && curlBox(request),
    ];
  }

  const zoom = zoomer(series.length, (start, stop) => {
    onZoom?.({ start, stop });
    element.show(async (fetching) => {
      const request = post(at(collection.name, "/outlines"), { ids: [series.id], start, stop, buckets: BUCKETS, times: true });
      latest = { request, outline: (await send(request, fetching)).series[0], stretch: [start, stop] };
      return render(latest);
    });
  });
  return { ...zoom, element, redraw: () => latest && element.show(() => render(latest)) };
}
