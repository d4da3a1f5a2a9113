// A view that runs one job and draws its result. The job's id is kept in the address.

import { at, get, post, send } from "./api.js";
import { curlBox } from "./curl.js";
import { h } from "./dom.js";
import { finished } from "./jobs.js";
import { keepInAddress } from "./routes.js";
import { form, slot } from "./widgets.js";

/** `body()` reads the `fields`, `draw(result, signal)` shows the outcome, and `intro` stands in until there is one. */
export function analysis({ collection, params, signal }, { route, action, fields, body, intro, draw }) {
  const [command, result] = [h("div"), slot(signal)];
  const watch = (request) => result.show(async (watching) => {
    const job = await send(request(), watching);
    keepInAddress({ job: job.id });
    result.ariaBusy = "false";
    return draw(await finished(job, result, watching), watching);
  });
  const request = () => {
    const made = post(at(collection.name, route), body());
    command.replaceChildren(curlBox(made));
    return made;
  };
  request();
  if (params.job) watch(() => get(`v1/jobs/${encodeURIComponent(params.job)}`));
  else result.show(() => intro);
  return h("div.split", {},
    h("section.card", {}, form("stack", () => watch(request), fields, h("button.primary", {}, action)), command),
    result);
}
