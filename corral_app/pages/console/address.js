// A view's address is in the hash, as in #/models/ID/log?q=error.

export function here() {
  const [path, search] = location.hash.slice(1).split("?");
  const [name = "", ...parts] = path.split("/").filter(Boolean);
  return { name, parts, query: Object.fromEntries(new URLSearchParams(search)) };
}

export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const to = (path, query) => withQuery(`#/${path}`, query);

// This view with some of its query changed. Null takes a key away.
export function changed(changes) {
  const { name, parts, query } = here();
  return to([name, ...parts].join("/"), { ...query, ...changes });
}

// For typing and picking, of which Back need not retrace each step.
export function adjust(changes) {
  location.replace(changed(changes));
}
