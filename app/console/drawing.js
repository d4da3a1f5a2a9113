// A pad on which to draw a query, with a pointer or with the arrow keys.

import { h, svg } from "./dom.js";
import { extent } from "./outlines.js";
import { button, channelSelect, hint, uniqueId } from "./widgets.js";

const COLUMNS = 128;
const clamp = (value, most) => Math.max(0, Math.min(most, value));

/** Columns that were not drawn on lie level at either end, and on a straight line between two strokes. */
function filled(drawn) {
  const known = [...drawn.keys()].filter((column) => drawn[column] != null);
  if (!known.length) return drawn.map(() => 0.5);
  return drawn.map((_, column) => {
    const [left, right] = [known.findLast((one) => one <= column) ?? known[0], known.find((one) => one >= column) ?? known.at(-1)];
    return drawn[left] + ((drawn[right] - drawn[left]) * (column - left)) / (right - left || 1);
  });
}

/** `values(length, like)` gives the drawing at that length, and in the range of the outline `like`. */
export function drawingPad(collection, onStroke) {
  const heights = Array.from({ length: collection.channels }, () => Array(COLUMNS).fill(null));
  let [channel, pen, down] = [0, [0, 0.5], false];
  const [line, dot, help] = [svg("polyline", {}), svg("path", { class: "pen" }), uniqueId()];

  function paint() {
    line.setAttribute("points", filled(heights[channel]).map((height, column) => `${column},${1 - height}`).join(" "));
    dot.setAttribute("d", `M${pen[0]} ${1 - pen[1]}h0`);
  }

  function drawTo(column, height) {
    const [from, level] = pen;
    pen = [clamp(Math.round(column), COLUMNS - 1), clamp(height, 1)];
    const steps = Math.abs(pen[0] - from);
    for (let step = 0; step <= steps; step++) {
      heights[channel][from + Math.sign(pen[0] - from) * step] = level + (pen[1] - level) * (steps ? step / steps : 1);
    }
    paint();
  }

  function placeOf(event) {
    const box = sheet.getBoundingClientRect();
    const column = Math.round(((event.clientX - box.left) / box.width) * (COLUMNS - 1));
    return [clamp(column, COLUMNS - 1), clamp((box.bottom - event.clientY) / box.height, 1)];
  }

  function onkeydown(event) {
    const move = { ArrowLeft: [-4, 0], ArrowRight: [4, 0], ArrowUp: [0, 0.1], ArrowDown: [0, -0.1] }[event.key];
    if (move) drawTo(pen[0] + move[0], pen[1] + move[1]);
    else if (event.key === "Enter") onStroke();
    else return;
    event.preventDefault();
  }

  function onpointerdown(event) {
    pad.setPointerCapture(event.pointerId);
    [pen, down] = [placeOf(event), true];
    drawTo(...pen);
  }

  function onlostpointercapture() {
    down = false;
    onStroke();
  }

  function clear() {
    heights[channel].fill(null);
    pen = [0, 0.5];
    paint();
  }

  function values(length, like) {
    const channels = heights.map(filled).map((drawn, index) => {
      const [low, high] = collection.normalize === "none" ? extent([...like.low[index], ...like.high[index]]) : [-1, 1];
      const span = high - low || 1;
      const decimals = clamp(3 - Math.floor(Math.log10(span)), 100);
      return Array.from({ length }, (_, point) => {
        const place = (point * (COLUMNS - 1)) / (length - 1 || 1);
        const [left, right] = [drawn[Math.floor(place)], drawn[Math.ceil(place)]];
        return +(low + span * (left + (right - left) * (place % 1))).toFixed(decimals);
      });
    });
    return channels.length > 1 ? channels : channels[0];
  }

  const sheet = svg("svg", { viewBox: `0 0 ${COLUMNS - 1} 1`, preserveAspectRatio: "none" }, line, dot);
  const pad = h("div.pad", {
    tabindex: 0, role: "application", "aria-label": "Drawing pad", "aria-describedby": help,
    onkeydown, onpointerdown, onlostpointercapture,
    onpointermove: (event) => down && drawTo(...placeOf(event)),
  }, sheet);
  const pickChannel = (index) => {
    channel = index;
    pen = [0, filled(heights[channel])[0]];
    paint();
  };
  paint();
  const element = h("div.stack", {}, pad, h("div.row.spread", {},
    Object.assign(hint("Drag to draw, or use the arrow keys and Enter."), { id: help }),
    channelSelect(collection, pickChannel),
    button("Clear", clear, "small")));
  return { element, values };
}
