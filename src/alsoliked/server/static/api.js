// Asking the server. Addresses are relative, so the page also works under a proxy's prefix.

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// Kept for this tab only. A browser may refuse storage; then things last until the page is reloaded.
const kept = new Map();
export const memory = {
  get(name) {
    try {
      return kept.get(name) ?? JSON.parse(sessionStorage.getItem(`alsoliked.${name}`));
    } catch {
      return null;
    }
  },
  set(name, value) {
    kept.set(name, value);
    try {
      sessionStorage.setItem(`alsoliked.${name}`, JSON.stringify(value));
    } catch {}
  },
};

// An id as part of a path. Browsers resolve "." and ".." even when escaped; the server trims the space.
export const segment = (id) => encodeURIComponent(/^\.\.?$/.test(id) ? ` ${id}` : id);

// JavaScript would round ids past 2^53, so long whole numbers are read as text.
const parse = (text) =>
  JSON.parse(
    text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g, (token) =>
      /^-?\d{16,}$/.test(token) ? `"${token}"` : token,
    ),
  );

export async function ask(path, { query = {}, body, signal } = {}) {
  const search = new URLSearchParams();
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) search.append(name, value);
  }
  const headers = body === undefined ? {} : { "Content-Type": "application/json" };
  const key = memory.get("key");
  if (key) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
  let response, text;
  try {
    const method = body === undefined ? "GET" : "POST";
    response = await fetch(`v1/${path}?${search}`, { method, headers, body: JSON.stringify(body), signal });
    text = await response.text();
  } catch (error) {
    if (signal?.aborted) throw error;
    throw new ApiError(0, "The server does not answer. Is it still running?");
  }
  if (response.ok) return parse(text);
  if (response.status === 401) dispatchEvent(new Event("keyneeded"));
  const isOurs = response.headers.get("Content-Type") === "application/json";
  throw new ApiError(
    response.status,
    isOurs ? parse(text).detail : `The server answered ${response.status}.`,
  );
}

// The catalogue's rows for these ids, by id.
export async function itemsById(ids, signal) {
  const found = ids.length ? await ask("items", { query: { id: ids }, signal }) : [];
  return new Map(found.map((item) => [String(item.item), item]));
}
