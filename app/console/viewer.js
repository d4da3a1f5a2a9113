// One stored series, of any length. Each zoom fetches an outline of just the stretch that is shown.

import { at, post, send } from "./api.js";
import { curlBox } from "./curl.js";
import { channelName, counted, whole } from "./format.js";
import { lineOf } from "./outlines.js";
import { plot, zoomer } from "./plot.js";
import { color } from "./theme.js";
import { hint, slot, toneOf } from "./widgets.js";

export const BUCKETS = 1500;

function paintMarks(chart, marks) {
  const { ctx, bbox } = chart;
  for (const { start, stop, strong } of marks) {
    const [left, right] = [start, stop - 1].map((x) => chart.valToPos(x, "x", true));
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

  function draw(outline, channel, [start, stop]) {
    const own = lineOf(outline, channel);
    const extra = overlay?.(outline, channel);
    const name = collection.channels > 1 ? channelName(collection, channel) : series.id;
    const lines = [{ label: name, tone: toneOf(collection, series.label), dots: stop - start < 40 }];
    const time = (x) => outline.times?.[Math.floor((x - start) / outline.step)];
    const reading = (x) => whole(Math.floor(x)) + (time(x) == null ? "" : `, ${time(x)}`);
    return plot(`Plot of ${name}`, extra ? uPlot.join([own, extra]) : own, extra ? [...lines, { label: "query", tone: "ink" }] : lines, {
      height,
      x: { ...zoom.axis(), reading },
      under: (chart) => paintMarks(chart, marks),
      onSelect: zoom.set,
    });
  }

  function render({ request, outline, stretch: [start, stop] }) {
    const { times, step } = outline;
    return [
      channels().map((channel) => draw(outline, channel, [start, stop])),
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
