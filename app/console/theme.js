// Light or dark: the system's choice, until the user makes one.

const system = matchMedia("(prefers-color-scheme: dark)");
const resolved = new Map();

export const isDark = () => (localStorage.theme ? localStorage.theme === "dark" : system.matches);

function apply() {
  document.documentElement.style.colorScheme = isDark() ? "dark" : "light";
  resolved.clear();
  dispatchEvent(new Event("theme"));
}

export function toggleTheme() {
  localStorage.theme = isDark() ? "light" : "dark";
  apply();
}

/** One of the style sheet's colours, such as "ink" or "tone3", in a form that a canvas takes. */
export function color(name, alpha = 1) {
  if (!resolved.has(name)) {
    const probe = document.head.appendChild(document.createElement("i"));
    probe.style.color = `var(--${name})`;
    resolved.set(name, getComputedStyle(probe).color);
    probe.remove();
  }
  return resolved.get(name).replace("rgb(", "rgba(").replace(")", `, ${alpha})`);
}

export const tone = (index) => `tone${index % 10}`;

system.addEventListener("change", apply);
apply();
