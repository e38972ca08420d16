// A line for a user who is banned or trusted, or has a quota of their own.
import { callJson } from "../shared/api.js";
import { element } from "../shared/dom.js";
import { moment, number } from "./format.js";
import { keyName } from "./names.js";

const STANDINGS = { banned: "Banned", trusted: "Trusted" };

export const setStanding = (json) => callJson("admin/users", { json });

export function standingWords({ standing, key, until, rate_limits, rate_limits_until }) {
  const term = (end) => (end ? ` until ${moment(end)}` : "");
  const limits = Object.entries(rate_limits ?? {}).map(
    ([unit, limit]) => `${limit === null ? "unlimited" : number(limit)} ${unit.replaceAll("_", " ")}`,
  );
  const parts = [
    STANDINGS[standing] && STANDINGS[standing] + term(until),
    rate_limits && `Own quota: ${limits.join(", ")}${term(rate_limits_until)}`,
  ];
  const scope = key ? `under the ${keyName(key)}` : "under every key";
  return element("span", { className: standing === "banned" ? "error" : "" }, `${parts.filter(Boolean).join(". ")}, ${scope}`);
}
