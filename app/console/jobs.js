// Starting jobs, and watching them.

import { get, pause, post, Refusal, send } from "./api.js";
import { h, put } from "./dom.js";
import { percent } from "./format.js";
import { button, problem } from "./widgets.js";

const KINDS = {
  import: "Importing",
  tune: "Training the classifier",
  index: "Building the index",
  dictionaries: "Building DCS dictionaries",
  compact: "Compacting",
  evaluate: "Evaluating",
  cluster: "Clustering",
};

const UNCLAIMED_SECONDS = 20; // in the queue, after which the row asks whether a worker runs

export const titleOf = ({ kind }) => KINDS[kind] ?? kind;
const isActive = (job) => job.state === "queued" || job.state === "running";

/** A row with a bar. It is updated in place, so that its button keeps the focus. */
export function progressRow(title, onCancel) {
  const [bar, state] = [h("progress", { "aria-label": title }), h("span.hint")];
  const row = h("div.progress", {}, h("strong", {}, title), bar, state, onCancel && button("Cancel", onCancel, "small"));
  row.update = (share, text = percent(Math.floor(100 * share) / 100)) => {
    if (share == null) bar.removeAttribute("value");
    else bar.value = share;
    put(state, text);
  };
  return row;
}

/** A job's progress row. `follow(job)` shows its newest state. */
export function jobRow(job) {
  const cancel = () => send(post(`v1/jobs/${job.id}/cancel`, {})).catch((error) => row.append(problem(error)));
  const row = progressRow(titleOf(job), cancel);
  const since = Date.now();
  row.follow = ({ state, progress }) => {
    if (state !== "queued") return row.update(progress);
    row.update(null, Date.now() - since > 1000 * UNCLAIMED_SECONDS ? "waiting for a free worker: is one running?" : "queued");
  };
  return row;
}

/** Show a job's progress in `place` until it ends, and give its result. */
export async function finished(job, place, signal) {
  const row = jobRow(job);
  for (let wait = 100; isActive(job); wait = Math.min(1000, wait * 1.3)) {
    if (!row.parentNode) put(place, row);
    row.follow(job);
    await pause(wait, signal);
    job = await send(get(`v1/jobs/${job.id}`), signal);
  }
  if (job.state !== "succeeded") throw new Refusal(422, job.error ?? { message: "The job was cancelled." });
  return job.result;
}
