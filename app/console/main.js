// Draws the view that the address names.

import { key } from "./api.js";
import { h, put } from "./dom.js";
import { here } from "./routes.js";
import { toggleTheme } from "./theme.js";
import { collectionView } from "./views/collection.js";
import { home } from "./views/home.js";
import { signIn } from "./views/sign-in.js";
import { problem } from "./widgets.js";

const [main, signOut] = [document.querySelector("main"), document.querySelector("#sign-out")];
let leaving; // aborts whatever the present view still fetches

async function render(view) {
  const first = !leaving;
  leaving?.abort();
  leaving = new AbortController();
  const page = { ...here(), signal: leaving.signal };
  const byTab = document.activeElement.matches(".tabs a");
  signOut.hidden = !key.get() || Boolean(view);
  main.ariaBusy = "true";
  let content;
  try {
    content = await (view ?? (page.name ? collectionView : home))(page);
  } catch (error) {
    if (error instanceof TypeError) reportError(error);
    content = [h("h1", {}, page.name || "Wavekin"), problem(error, () => render()), page.name && h("a", { href: "#/" }, "All collections")];
  }
  if (page.signal.aborted) return;
  put(main, content).ariaBusy = "false";
  document.title = page.name ? `${page.name} · Wavekin` : "Wavekin";
  main.querySelector("[aria-current=page]")?.scrollIntoView({ block: "nearest", inline: "center" });
  scrollTo(0, 0);
  // The element that had the focus is gone, and a keyboard must not start again from the top.
  const heading = Object.assign(main.querySelector("h1"), { tabIndex: -1 });
  const focused = main.querySelector(byTab ? "[aria-current=page]" : "[autofocus]");
  (focused ?? (first ? null : heading))?.focus({ preventScroll: true });
}

addEventListener("hashchange", () => render());
addEventListener("locked", () => render(signIn));
// A file that is dropped where no view takes it must not replace the console.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
document.querySelector("#theme").onclick = toggleTheme;
signOut.onclick = () => {
  key.set(null);
  render();
};
render();
