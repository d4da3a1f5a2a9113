// Calls to the API. A request is {method, path, params?, json?, file?}, which curl.js can also write out.

export class Refusal extends Error {
  constructor(status, { code, message }) {
    super(message);
    Object.assign(this, { status, code });
  }
}

// The key lasts as long as the tab, and is sent only as a header.
export const key = {
  get: () => sessionStorage.getItem("key"),
  set: (value) => (value ? sessionStorage.setItem("key", value) : sessionStorage.removeItem("key")),
};

/** The path of a collection, or of one of its routes. */
export const at = (name, route = "") => `v1/collections/${encodeURIComponent(name)}${route}`;
export const get = (path, params) => ({ method: "GET", path, params });
export const post = (path, json) => ({ method: "POST", path, json });
export const upload = (path, file, params) => ({ method: "POST", path, file, params: { filename: file.name, ...params } });

export function urlOf({ path, params }) {
  const url = new URL(path, document.baseURI);
  url.search = new URLSearchParams(params ?? {});
  return url.href;
}

/** It uses XMLHttpRequest because fetch cannot tell how far an upload has got. */
export function send(request, signal, onProgress) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const call = new XMLHttpRequest();
    const abort = () => call.abort();
    call.open(request.method, urlOf(request));
    call.responseType = "json";
    if (key.get()) call.setRequestHeader("Authorization", `Bearer ${key.get()}`);
    if (onProgress) call.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    call.onloadend = () => {
      signal?.removeEventListener("abort", abort);
      if (signal?.aborted) return reject(signal.reason);
      if (call.status >= 200 && call.status < 300) return resolve(call.response);
      if (call.status === 401) dispatchEvent(new Event("locked"));
      const message = call.status
        ? `The server answered with the status ${call.status}.`
        : "The server does not answer. Check that “wavekin serve” is running.";
      reject(new Refusal(call.status, call.response?.error ?? { message }));
    };
    signal?.addEventListener("abort", abort);
    call.send(request.file ?? (request.json && JSON.stringify(request.json)));
  });
}

export async function pause(milliseconds, signal) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  signal?.throwIfAborted();
}
