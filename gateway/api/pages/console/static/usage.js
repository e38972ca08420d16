// Today's heaviest users, and the keys, against their quotas.
import { byId, element } from "../shared/dom.js";
import { count, number } from "./format.js";
import { name } from "./hostile.js";
import { look } from "./server.js";
import { report } from "./trouble.js";

const USERS = 20;
let shown = "";

export async function refreshUsage() {
  const order = byId("usage-order").value;
  const usage = await look(`admin/usage?limit=${USERS}&order_by=${order}`);
  if (order !== byId("usage-order").value || JSON.stringify(usage) === shown) return;
  shown = JSON.stringify(usage);
  const { users, keys, rate_limits, unnamed_keys } = usage;
  const code = (text) => element("code", {}, text);
  const userOf = (each) => [
    each.user === null ? code(each.user_fingerprint) : name(each.user),
    ...(keys.length > 1 ? [element("small", { className: "quiet" }, `key ${each.key}`)] : []),
  ];
  fill(byId("users"), "User", users, userOf, rate_limits.user);
  fill(byId("key-usage"), "Key", keys, (each) => [each.key ? code(each.key) : "No key"], rate_limits.key);
  const nobody = users.length ? "" : "No request has named its user today. ";
  byId("unnamed").hidden = !unnamed_keys.length;
  byId("unnamed-keys").replaceChildren(
    ...unnamed_keys.map(({ key, remedy }) => element("p", {}, ...(key ? [code(key), ": "] : []), remedy)),
  );
  byId("users-note").textContent = `${nobody}${quotaWords("user", rate_limits.user)} Days are UTC's.`;
  byId("keys-note").textContent = quotaWords("key", rate_limits.key);
}

function fill(table, holder, accounts, nameOf, quota) {
  const head = [holder, "Requests", "Flagged", "Refused", "Tokens"].map((text) => element("th", { scope: "col" }, text));
  const rows = accounts.map((account) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, ...nameOf(account)),
      element("td", {}, number(account.requests)),
      element("td", { className: account.flagged ? "error" : "quiet" }, number(account.flagged)),
      element("td", { className: account.refused ? "error" : "quiet" }, number(account.refused)),
      element("td", {}, tokens(account.tokens, quota.tokens_per_day)),
    ),
  );
  table.hidden = !rows.length;
  table.replaceChildren(element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...rows));
}

function tokens(used, limit) {
  if (!limit) return number(used);
  const isSpent = used >= limit;
  const bar = element("progress", { max: limit, value: used, ariaLabel: "Share of the day's quota" });
  const share = element("small", {}, isSpent ? "spent" : `${Math.floor((100 * used) / limit)}%`);
  return element("div", { className: isSpent ? "quota spent" : "quota" }, bar, share, element("span", {}, number(used)));
}

function quotaWords(holder, { requests_per_minute: requests, tokens_per_day: daily }) {
  const limits = [daily && `${count(daily, "token")} a day`, requests && `${count(requests, "request")} a minute`];
  const set = limits.filter(Boolean).join(" and ");
  return set ? `Each ${holder} has ${set}.` : `A ${holder} has no quota. Set one in rate_limits in models.json.`;
}

byId("usage-order").onchange = () => refreshUsage().catch(report);
