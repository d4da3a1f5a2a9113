// The class of a query, or of every series in a file, with the votes behind it.

import { at, post, send } from "../api.js";
import { curl, curlBox, quoted } from "../curl.js";
import { h, put } from "../dom.js";
import { downloadCsv } from "../files.js";
import { counted, percent, seriesCount, whole } from "../format.js";
import { progressRow } from "../jobs.js";
import { neighborsOf } from "../neighbors.js";
import { votingOptions } from "../options.js";
import { outlineOf, sparkline } from "../outlines.js";
import { bars, button, card, chip, choices, empty, figure, hint, shortened, slot, toneOf } from "../widgets.js";
import { workbench } from "../workbench.js";

const BATCH_VALUES = 50_000;
const PAGE = 12;
const CLASSES = 8; // in a tally

const kept = new Map(); // by collection: the view as it was left, since an address cannot hold a file or a drawing

function tally(collection, counts, text) {
  const total = counts.reduce((sum, [, count]) => sum + count, 0);
  const largest = counts.toSorted((a, b) => b[1] - a[1]).slice(0, CLASSES);
  return bars(largest.map(([label, count]) =>
    ({ name: label ?? "no class", share: count / total, text: text(count), tone: toneOf(collection, label) })));
}

/** One query's class, votes and neighbours. `known` is its reply, if a batch has given that already. */
async function verdict(collection, asked, fields, signal, known) {
  const request = post(at(collection.name, "/classify"), { ...fields, ...asked.query });
  const reply = known ?? (await send(request, signal));
  return [
    reply.label != null && h("section.card.verdict", { role: "status", "--tone": `var(--${toneOf(collection, reply.label)})` },
      figure(reply.label, `is the class of ${asked.title}`),
      h("div", {}, tally(collection, Object.entries(reply.votes), (count) => counted(count, "vote")),
        fields.measure === "auto" && !reply.tuned && hint("The classifier is not trained yet, so this is by a default measure."))),
    await neighborsOf(collection, asked, request, reply, signal),
  ];
}

async function classifyAll(collection, { series }, fields, signal, place) {
  const [results, row] = [[], progressRow(`Classifying ${seriesCount(series.length)}`)];
  const step = Math.ceil(BATCH_VALUES / (collection.length * collection.channels));
  if (series.length > step) put(place, row).ariaBusy = "false";
  while (results.length < series.length) {
    row.update(results.length / series.length);
    const queries = series.slice(results.length, results.length + step).map((one) => one.values);
    try {
      results.push(...(await send(post(at(collection.name, "/classify/batch"), { ...fields, queries }), signal)).results);
    } catch (error) {
      if (error.code) error.message = error.message.replace(/queries\[(\d+)\]/g, (_, index) => `“${series[results.length + Number(index)].id}”`);
      throw error;
    }
  }
  return series.map((one, index) => ({ ...one, reply: results[index] }));
}

const isWrong = ({ label, reply }) => label != null && label !== reply.label;

function fileList(collection, rows, onPick) {
  const line = (one) => [
    sparkline(outlineOf(one.values), toneOf(collection, one.reply.label)),
    h("span.about", {}, shortened(one.id),
      h("span.row", {}, chip(collection, one.reply.label), isWrong(one) && h("span.name.wrong", {}, `file says ${one.label}`))),
  ];
  const [list, range] = [h("div"), h("span.hint")];
  let [first, chosen] = [0, rows[0]];
  const turn = (by) => {
    if (first + by < 0 || first + by >= rows.length) return;
    first += by;
    put(list, choices("hits.wrapped", "The file's series", rows.slice(first, first + PAGE), line, (one) => onPick((chosen = one)), chosen));
    put(range, `${whole(first + 1)} to ${whole(Math.min(rows.length, first + PAGE))} of ${whole(rows.length)}`);
  };
  turn(0);
  return [list, rows.length > PAGE && h("div.row", {}, button("Previous", () => turn(-PAGE), "small"), button("Next", () => turn(PAGE), "small"), range)];
}

function fileReport(collection, file, rows, fields, signal) {
  const { name: filename } = file.request.file;
  const [detail, list] = [slot(signal), h("div.stack")];
  const pick = ({ id, values, reply }) =>
    detail.show((fetching) => verdict(collection, { query: { values }, title: id }, fields, fetching, reply));
  const show = (some) => {
    put(list, fileList(collection, some, pick));
    pick(some[0]);
  };
  const [labelled, wrong] = [rows.filter((one) => one.label != null), rows.filter(isWrong)];
  const counts = [...Map.groupBy(rows, (one) => one.reply.label)].map(([label, members]) => [label, members.length]);
  const save = () => downloadCsv(`${filename}.classified.csv`, [
    ["id", "label", "label_in_file", "neighbor", "distance"],
    ...rows.map(({ id, label, reply }) => [id, reply.label, label, reply.neighbors[0]?.id, reply.neighbors[0]?.distance]),
  ]);
  const command = [
    curl(file.request),
    `jq ${quoted(`${JSON.stringify(fields)} + {queries: [.series[].values]}`)}`,
    curl(post(at(collection.name, "/classify/batch")), true),
  ].join(" |\n");
  const sets = [["All", rows], [`Disagreeing (${whole(wrong.length)})`, wrong]];
  show(rows);
  return [
    card(filename, h("div.row", {},
      wrong.length > 0 && choices("segments", "Which series", sets, ([text]) => text, ([, some]) => show(some)),
      button("Save as CSV", save, "small")),
    h("div.summary", {},
      figure(whole(rows.length), "series classified"),
      labelled.length > 0 && figure(percent(1 - wrong.length / labelled.length), "agree with the file's labels"),
      tally(collection, counts, whole)),
    !labelled.length && hint("No labels were found in the file, so there is no accuracy. To name their column, set label_column under “How to read the file”."),
    file.truncated && h("p.wrong", {}, "The file has more series than these. “wavekin classify” takes a file of any size."),
    list, curlBox(command)),
    detail,
  ];
}

export function forgetClassified(name) {
  kept.get(name)?.life.abort();
  kept.delete(name);
}

export function classify({ collection, params }) {
  const { name, length, channels, normalize, labels } = collection;
  const basis = JSON.stringify([length, channels, normalize, Object.keys(labels).sort()]);
  const last = kept.get(name);
  if (last?.asked && last.basis === basis && (!params.id || params.id === last.asked.query.id)) return last.view;
  forgetClassified(name);
  const own = { basis, life: new AbortController() };
  kept.set(name, own);
  own.view = workbench({ collection, params, signal: own.life.signal }, {
    action: "Classify",
    picking: { first: "File", wholeFile: true },
    options: votingOptions(collection),
    intro: empty("What is it?", hint("Drop a file to classify every series in it, or draw, paste or pick one. Nothing is stored.")),
    async answer(asked, fields, signal, place) {
      own.asked = asked;
      if (!asked.file) return verdict(collection, asked, fields, signal);
      return fileReport(collection, asked.file, await classifyAll(collection, asked.file, fields, signal, place), fields, signal);
    },
  });
  return own.view;
}
