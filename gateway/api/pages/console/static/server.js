// Two kinds of call that only the console makes.
import { call, readNewest } from "../shared/api.js";
import { element } from "../shared/dom.js";

const PATIENCE_MS = 15_000; // a dropped connection can be silent for minutes
const DOWNLOAD_MS = 60_000;

// A read that repeats. The server leaves it out of its log.
export const look = (path) =>
  readNewest(path, { headers: { "x-gateway-poll": "1" }, signal: AbortSignal.timeout(PATIENCE_MS) });

// A plain link could not carry the key.
export async function download(path, filename) {
  const href = URL.createObjectURL(await (await call(path)).blob());
  element("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
}
