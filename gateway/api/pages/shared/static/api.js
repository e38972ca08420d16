// Calls to the server, with the key that the user typed.
let currentKey = () => "";

// Every call from now on asks `getKey` for its key.
export const useKey = (getKey) => (currentKey = getKey);

const failure = (message, details) => Object.assign(new Error(message), details);

function refusedKey(key, status) {
  const message = key ? "The server refused this key." : "This server needs a key.";
  return failure(message, { status, code: key ? "wrong_key" : "no_key" });
}

// Throws an Error fit to show, with the `status`, `code` and `param` of the server's error.
// Three codes are the page's own: no_key, wrong_key and unreachable.
export async function call(path, { json, ...options } = {}) {
  const key = currentKey().trim();
  if (key && /[^ -\xff]/.test(key)) throw refusedKey(key); // no header can hold it
  const headers = { ...(key && { authorization: `Bearer ${key}` }), ...options.headers };
  if (json !== undefined) {
    options = { method: "POST", ...options, body: JSON.stringify(json) };
    headers["content-type"] = "application/json";
  }
  const response = await fetch(path, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : failure("The server does not answer.", { code: "unreachable" });
  });
  if (response.ok) return response;
  const { status } = response;
  if (status === 401) throw refusedKey(key, status);
  const { message, code, param } = (await response.json().catch(() => null))?.error ?? {};
  throw failure(message ?? `The server answered ${status}.`, { status, code, param });
}

export const callJson = async (path, options) => (await call(path, options)).json();

const newest = new Map(); // a path's {turn, answer}
let turns = 0;

// For reads that can overlap: one that was overtaken gives the newer one's answer.
export async function readNewest(path, options) {
  const turn = ++turns;
  const answer = await callJson(path, options);
  if (turn > (newest.get(path)?.turn ?? 0)) newest.set(path, { turn, answer });
  return newest.get(path).answer;
}
