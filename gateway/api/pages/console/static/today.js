// Today's heaviest users, and the keys, against their quotas.
import { byId, element } from "../shared/dom.js";
import { count } from "./format.js";
import { keyName } from "./names.js";
import { look } from "./server.js";
import { fillTable, keyCell, userCell } from "./tables.js";
import { report } from "./trouble.js";

const USERS = 20;
let shown = "";

export async function refreshToday() {
  const order = byId("today-order").value;
  const usage = await look(`admin/usage?limit=${USERS}&order_by=${order}`);
  if (order !== byId("today-order").value || JSON.stringify(usage) === shown) return;
  shown = JSON.stringify(usage);
  const { users, keys, rate_limits, unnamed_keys } = usage;
  fillTable(byId("users-today"), "User", users, userCell, { showsQuotas: true });
  fillTable(byId("keys-today"), "Key", keys, keyCell, { showsQuotas: true });
  const nobody = users.length ? "" : "No request has named its user today. ";
  byId("unnamed").hidden = !unnamed_keys.length;
  byId("unnamed-keys").replaceChildren(
    ...unnamed_keys.map(({ key, remedy }) => element("p", {}, key ? `With the ${keyName(key)}: ` : "", remedy)),
  );
  byId("users-note").textContent = `${nobody}${quotaWords("user", rate_limits.user)} Days are UTC's.`;
  byId("keys-note").textContent = quotaWords("key", rate_limits.key);
}

function quotaWords(holder, { requests_per_minute: requests, tokens_per_day: daily }) {
  const limits = [daily && `${count(daily, "token")} a day`, requests && `${count(requests, "request")} a minute`];
  const set = limits.filter(Boolean).join(" and ");
  return `By default, a ${holder} has ${set ? `${set}.` : "no quota. Set one under Keys, or in rate_limits in models.json."}`;
}

byId("today-order").onchange = () => refreshToday().catch(report);
