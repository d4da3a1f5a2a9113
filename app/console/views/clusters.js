// The UPGMA tree. A large one shows its top branches, each of which can be opened.

import { analysis } from "../analysis.js";
import { h, svg } from "../dom.js";
import { counted, measureText, number, seriesCount } from "../format.js";
import { searchOptions } from "../options.js";
import { sparkline, thumbnails } from "../outlines.js";
import { link } from "../routes.js";
import { button, card, chip, empty, field, hint, shortened, slot, toneOf } from "../widgets.js";

const TIPS = 32;

/** The root, from a linkage in SciPy's form. A node's `cluster` is null if its members lie in several. */
function treeOf({ ids, linkage, assignments }) {
  const nodes = ids.map((id, order) => ({ id, order, height: 0, size: 1, cluster: assignments[id] }));
  for (const [left, right, height, size] of linkage) {
    const [a, b] = [nodes[left], nodes[right]].sort((one, other) => other.size - one.size);
    nodes.push({ id: a.id, order: nodes.length, height, size, children: [a, b], cluster: a.cluster === b.cluster ? a.cluster : null });
  }
  return nodes.at(-1);
}

/** Undo the last merges first, until there is no room for more. */
function tipsOf(root) {
  const tips = [root];
  while (tips.length < Math.min(TIPS, root.size)) {
    const last = tips.reduce((a, b) => (b.order > a.order ? b : a));
    tips.splice(tips.indexOf(last), 1, ...last.children);
  }
  return tips;
}

function branches(root, tips) {
  const paths = [];
  const x = (height) => 100 * (1 - height / (root.height || 1));
  const draw = (node) => {
    if (tips.includes(node)) return [100, tips.indexOf(node) + 0.5];
    const ends = node.children.map(draw);
    const [own, middle] = [x(node.height), (ends[0][1] + ends[1][1]) / 2];
    ends.forEach(([end, level]) => paths.push(svg("path", {
      d: `M${own} ${middle}V${level}H${end}`,
      class: node.cluster == null && "between",
    })));
    return [own, middle];
  };
  draw(root);
  return svg("svg", { viewBox: `0 0 100 ${tips.length}`, preserveAspectRatio: "none", role: "img", "aria-label": "Dendrogram" }, paths);
}

function dendrogram(collection, result, signal) {
  const place = Object.assign(slot(signal), { tabIndex: -1 });
  const show = (trail) => place.show(async (fetching) => {
    const tips = tipsOf(trail.at(-1));
    const pictures = await thumbnails(collection.name, tips.map((tip) => tip.id), fetching);
    const move = (to) => () => show(to).then(() => place.focus());
    const row = (tip, index) => h("li", {},
      sparkline(pictures[index], toneOf(collection, pictures[index].label)),
      tip.children
        ? button(`${seriesCount(tip.size)} ›`, move([...trail, tip]), "small")
        : [h("a", { href: link(collection.name, "one", { id: tip.id }) }, shortened(tip.id)), chip(collection, pictures[index].label)]);
    return [
      trail.length > 1 && h("div.row", {}, button("‹ Up", move(trail.slice(0, -1)), "small"), hint(`A branch of ${seriesCount(trail.at(-1).size)}`)),
      h("div.tree", { "--rows": tips.length },
        h("div.row.spread.hint", {}, [1, 0.5, 0].map((share) => h("span", {}, number(share * trail.at(-1).height, 3)))),
        branches(trail.at(-1), tips), h("ol", {}, tips.map(row))),
      hint("Branches join at their mean distance. Solid lines lie within a cluster, and dotted ones join clusters.",
        tips.some((tip) => tip.children) && " A folded branch shows one of its series."),
    ];
  });
  show([treeOf(result)]);
  return card(`${seriesCount(result.ids.length)} in ${counted(result.clusters, "cluster")}`, hint(measureText(result)), place);
}

export function clusters(page) {
  const { collection } = page;
  const count = h("input", { type: "number", min: 1, placeholder: "at the widest gap" });
  const options = searchOptions({ measure: "euclidean", tuned: collection.classifier.measures });
  return analysis(page, {
    route: "/clusterings",
    action: "Cluster",
    fields: [field("Clusters", count), options.element],
    body: () => ({ ...options.read(), clusters: +count.value || undefined }),
    intro: empty("Which series belong together?", hint("Clustering joins the nearest series into a tree, without looking at their labels.")),
    draw: (result, signal) => dendrogram(collection, result, signal),
  });
}
