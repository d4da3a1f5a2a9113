// Getting series in and out, the collection's settings, and its recent jobs.

import { at, get, key, send, urlOf } from "../api.js";
import { curl, curlBox, quoted } from "../curl.js";
import { h } from "../dom.js";
import { counted, importCounts, measurePhrase, number, percent, seriesCount } from "../format.js";
import { importer } from "../importer.js";
import { titleOf } from "../jobs.js";
import { go, link } from "../routes.js";
import { button, card, facts, hint, slot, table } from "../widgets.js";
import { forgetClassified } from "./classify.js";

const SETTINGS = ["length", "channels", "channel_names", "normalize", "lengths", "missing", "group_by", "shards"];

const resultIn = (view) => (_, job) => h("a", { href: link(job.collection, view, { job: job.id }) }, "Show the result");
const OUTCOMES = {
  import: importCounts,
  tune: ({ skipped, measure, accuracy }) => skipped ?? `Chose ${measurePhrase(measure)}, ${percent(accuracy)} accurate`,
  index: ({ series }) => `${seriesCount(series)} indexed`,
  dictionaries: ({ series }) => `${seriesCount(series)} covered`,
  compact: ({ commits }) => `${counted(commits, "write")} merged`,
  evaluate: resultIn("accuracy"),
  cluster: resultIn("clusters"),
};

function jobs({ collection: { name }, signal, changes }) {
  const request = get("v1/jobs", { collection: name, limit: 20 });
  const row = (job) => [
    titleOf(job),
    h(`span.state.${job.state}`, {}, job.state),
    new Date(1000 * job.created_at).toLocaleString(),
    job.finished_at && `${number(job.finished_at - job.created_at, 2)} s`,
    job.error?.message ?? (job.result && OUTCOMES[job.kind]?.(job.result, job)),
  ];
  const statesOf = (reply) => String(reply.jobs.map((job) => job.id + job.state));
  let seen;
  const draw = (reply) => {
    seen = statesOf(reply);
    return seen ? table(["Job", "State", "Queued", "Took", "Outcome"], reply.jobs.map(row)) : hint("No job has run yet.");
  };
  const list = slot(signal, async (fetching) => draw(await send(request, fetching)));
  // A short job may never show among the collection's active ones. The frame says if the server is gone.
  changes.addEventListener("change", async () => {
    const reply = await send(request, signal).catch(() => null);
    if (reply && statesOf(reply) !== seen) list.show(() => draw(reply));
  });
  return card("Recent jobs", null, list, curlBox(request));
}

function exporting(name) {
  const request = (format) => get(at(name, "/export"), { format });
  return card("Export", null,
    // A link cannot carry a key, and a file of gigabytes is too much to gather in the page.
    key.get()
      ? hint("With a key, export by “wavekin export” or by this call.")
      : h("div.row", {}, ["parquet", "csv", "ts"].map((format) => h("a.button", { href: urlOf(request(format)), target: "_blank" }, format))),
    curlBox(`${curl(request("parquet"))} -o ${quoted(`${name}.parquet`)}`));
}

function settings(page) {
  const { name } = page.collection;
  const [request, outcome] = [{ method: "DELETE", path: at(name) }, slot(page.signal)];
  const remove = () => confirm(`Delete ${name} and its ${seriesCount(page.collection.count)}? This cannot be undone.`) &&
    outcome.show(async () => {
      await send(request);
      forgetClassified(name);
      go("#/");
    });
  const set = SETTINGS.filter((setting) => page.collection[setting] != null);
  return card("Settings", button("Delete the collection", remove, "small.danger"), outcome,
    facts(set.map((setting) => [setting, [page.collection[setting]].flat().join(", ")])));
}

export function data(page) {
  const { name } = page.collection;
  return [
    h("div.pair", {},
      card("Add series", null, importer("Drop a file to import", page.signal, () => name)),
      h("div.stack", {}, settings(page), exporting(name))),
    jobs(page),
  ];
}
