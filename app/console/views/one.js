// One series, with all its channels and its metadata.

import { h } from "../dom.js";
import { hasLabels, metadataFacts } from "../format.js";
import { thumbnails } from "../outlines.js";
import { go, keepInAddress, link } from "../routes.js";
import { viewer } from "../viewer.js";
import { button, card, chip, select, slot, table } from "../widgets.js";

const AT_ONCE = 6; // channels

export function one({ collection, params, signal }) {
  const { name, channels } = collection;
  return slot(signal, async () => {
    const [series] = await thumbnails(name, [params.id ?? ""], signal, { stop: 0 });
    const { id, label, length, metadata } = series;
    const firsts = Array.from({ length: Math.ceil(channels / AT_ONCE) }, (_, index) => index * AT_ONCE);
    const group = select(firsts.map((first) => [first, `Channels ${first} to ${Math.min(channels, first + AT_ONCE) - 1}`]), 0, () => shown.redraw());
    group.ariaLabel = "Channels";
    const shown = viewer(collection, series, signal, {
      channels: () => Array.from({ length: Math.min(AT_ONCE, channels - group.value) }, (_, index) => +group.value + index),
      height: channels > 1 ? 130 : 340,
      withCurl: true,
      onZoom: (stretch) => keepInAddress({ id, ...(stretch.stop - stretch.start < length && stretch) }),
    });
    shown.set(+params.start || 0, +params.stop || length);
    const ask = (view, text) => h("a.button", { href: link(name, view, { id }) }, text);
    const facts = metadataFacts(metadata);
    return [
      card([id, " ", chip(collection, label)], h("div.row", {}, firsts.length > 1 && group, shown.controls),
        shown.element,
        h("div.row", {},
          collection.lengths !== "any" && [ask("search", "Find its neighbours"), hasLabels(collection) && ask("classify", "Classify it")],
          button("Find the stretch that is shown", () => go(link(name, "patterns", { id, ...shown.stretch() }))))),
      facts.length > 0 && card("Metadata", null, table(["Key", "Value"], facts)),
    ];
  });
}
