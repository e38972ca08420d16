// The reads that repeat. The server leaves them out of its log.
import { readNewest } from "../shared/api.js";

const PATIENCE_MS = 15_000; // a dropped connection can be silent for minutes

export const look = (path) =>
  readNewest(path, { headers: { "x-gateway-poll": "1" }, signal: AbortSignal.timeout(PATIENCE_MS) });
