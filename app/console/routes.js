// Addresses: #/ for the list of collections, and #/NAME/VIEW?params for a view of one.

export function link(name, view = "series", params = {}) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value != null)));
  return `#/${name}/${view}${query && `?${query}`}`;
}

export function here() {
  const [path, query] = location.hash.split(/\?(.*)/s);
  const [, name, view] = path.split("/");
  return { name, view: view || "series", params: Object.fromEntries(new URLSearchParams(query)) };
}

/** Keep the address in step with a view, without drawing it again. */
export function keepInAddress(params) {
  const { name, view } = here();
  history.replaceState(null, "", link(name, view, params));
}

export function go(address) {
  if (location.hash === address) dispatchEvent(new Event("hashchange"));
  else location.hash = address;
}
