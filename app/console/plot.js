// Line plots, by uPlot, which writes its labels as text.

import { h } from "./dom.js";
import { number } from "./format.js";
import { sweeps } from "./outlines.js";
import { color } from "./theme.js";
import { dateLabels } from "./timeline.js";
import { button } from "./widgets.js";

const FONT = `11px ${getComputedStyle(document.documentElement).fontFamily}`;

/** It exists while it is in the page, and follows its own width and the theme. */
class Plot extends HTMLElement {
  #chart;
  #sizes = new ResizeObserver(() => this.#fit());
  #repaint = () => {
    this.disconnectedCallback();
    this.connectedCallback();
  };

  connectedCallback() {
    this.#sizes.observe(this);
    addEventListener("theme", this.#repaint);
    this.#fit();
  }

  disconnectedCallback() {
    this.#sizes.disconnect();
    removeEventListener("theme", this.#repaint);
    this.#chart?.destroy();
    this.#chart = undefined;
  }

  #fit() {
    const size = { width: this.clientWidth, height: this.options.height };
    if (!size.width || size.width === this.#chart?.width) return;
    if (this.#chart) this.#chart.setSize(size);
    else this.#chart = new uPlot({ ...this.options, ...size }, this.data, this);
  }
}
customElements.define("line-plot", Plot);

function axis({ format = (value) => number(value, 12), label, ticks, integers, dates, blank }, upright) {
  const faint = { stroke: () => color("line", 0.7), width: 1 };
  const widest = (_, texts) => 14 + 6.5 * Math.max(4, ...(texts ?? []).map((text) => text.length));
  return {
    label, font: FONT, labelFont: FONT, labelSize: 16, gap: 4,
    size: upright ? widest : 26,
    space: upright ? 34 : (_chart, _axis, _min, max) => 36 + 6 * format(Math.round(max)).length,
    stroke: () => color("muted"),
    grid: { ...faint, show: !blank },
    ticks: { show: false },
    values: (_, splits) => splits.map((value) => (blank || value == null || (integers && value % 1) ? "" : format(value))),
    ...(dates && { size: 40, space: 84, values: (_, splits, _axis, _space, step) => dateLabels(splits, step) }),
    ...(ticks && { splits: () => ticks, filter: (_, splits) => splits }),
  };
}

/**
 * `data` is [xs, ...ys], with a line {label, tone, width?, alpha?, dots?, format?} for each ys; one without a
 * label stays out of the legend. The axes `x` and `y` are {name?, label?, range?, log?, format?, ticks?, integers?, blank?}.
 * With `dates`, an axis is in seconds since 1970.
 * `under(chart)` paints below the lines. With `onSelect(from, to)`, a stretch can be dragged out.
 */
export function plot(description, data, lines, { height = 220, x = {}, y = {}, under, onSelect }) {
  const selected = (chart) => {
    const { left, width } = chart.select;
    if (width > 4) onSelect(chart.posToVal(left, "x"), chart.posToVal(left + width, "x"));
  };
  const paint = (chart) => {
    const { ctx, bbox } = chart;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.clip();
    under(chart);
    ctx.restore();
  };
  const scale = ({ range, log, dates = false }) => ({ time: dates, ...(range && { range }), ...(log && { distr: 3 }) });
  const reading = (format) => (_, value) => (value == null ? "" : format(value));
  const inSight = (ys) => (x.range ? ys.filter((_, index) => data[0][index] >= x.range[0] && data[0][index] <= x.range[1]) : ys);
  const options = {
    height,
    padding: [8, x.dates ? 34 : 26, 0, 0],
    tzDate: (seconds) => uPlot.tzDate(new Date(1000 * seconds), "Etc/UTC"),
    scales: { x: scale(x), y: scale(y) },
    axes: [axis(x, false), axis(y, true)],
    legend: { markers: { width: 0, fill: (_, index) => color(lines[index - 1].tone) } },
    cursor: { y: false, drag: { x: Boolean(onSelect), y: false, setScale: false }, points: { show: false } },
    hooks: { drawAxes: under ? [paint] : [], setSelect: onSelect ? [selected] : [] },
    series: [
      { label: x.name ?? "point", class: "position", value: reading(x.reading ?? ((value) => number(value, 9))) },
      ...lines.map((line, index) => ({
        label: line.label ?? "",
        class: line.label == null ? "unseen" : null,
        stroke: () => color(line.tone, line.alpha),
        width: Math.min(line.width ?? 1.6, 0.4 + 60 / sweeps(inSight(data[index + 1]))),
        pxAlign: 0,
        points: { show: Boolean(line.dots), size: 6, fill: () => color(line.tone) },
        value: reading(line.format ?? y.format ?? number),
      })),
    ],
  };
  return Object.assign(h("line-plot", { role: "img", "aria-label": description }), { options, data });
}

/** Buttons for what dragging does, for keyboards and fingers. `show(start, stop)` is called with each new stretch. */
export function zoomer(length, show) {
  let [start, stop] = [0, length];
  const set = (from, to) => {
    const span = Math.min(length, Math.max(4, Math.round(to - from)));
    start = Math.max(0, Math.min(length - span, Math.round(from)));
    stop = start + span;
    show(start, stop);
  };
  const move = (text, label, from, to) => {
    const control = button(text, () => set(start + from * (stop - start), stop + to * (stop - start)), "small");
    return Object.assign(control, { ariaLabel: label, title: label });
  };
  const controls = h("div.joined", { role: "group", "aria-label": "Zoom" },
    move("←", "Earlier", -0.5, -0.5),
    move("+", "Zoom in", 0.25, -0.25),
    move("−", "Zoom out", -0.5, 0.5),
    move("→", "Later", 0.5, 0.5),
    button("All", () => set(0, length), "small"));
  const axis = () => ({ range: [start, Math.max(start + 1, stop - 1)], integers: true });
  return { controls, set, axis, stretch: () => ({ start, stop }) };
}
