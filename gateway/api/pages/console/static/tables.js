// Tables of usage: by day, user, key or model.
import { element } from "../shared/dom.js";
import { number } from "./format.js";
import { keyName, userLink } from "./names.js";

export const userCell = ({ user, key }) => [
  user === null ? "An erased user" : userLink(user),
  element("small", { className: "quiet" }, keyName(key)),
];
export const keyCell = ({ key }) => [keyName(key)];

// `nameOf` gives the children of a row's first cell. Quotas make sense only for today's counts.
export function fillTable(table, heading, accounts, nameOf, { showsQuotas = false } = {}) {
  const drawn = JSON.stringify(accounts);
  if (table.drawn === drawn) return; // or each poll would drop the focus and the selection
  table.drawn = drawn;
  const head = [heading, "Requests", "Flagged", "Refused", "Tokens"].map((text) => element("th", { scope: "col" }, text));
  const rows = accounts.map((account) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, ...nameOf(account)),
      element("td", {}, number(account.requests)),
      element("td", { className: account.flagged ? "error" : "quiet" }, number(account.flagged)),
      element("td", { className: account.refused ? "error" : "quiet" }, number(account.refused)),
      element("td", {}, tokens(account.tokens, showsQuotas && account.tokens_per_day)),
    ),
  );
  const nothing = element("tr", {}, element("th", { className: "quiet", colSpan: head.length }, "None."));
  table.replaceChildren(element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...(rows.length ? rows : [nothing])));
}

function tokens(used, limit) {
  if (!limit) return number(used);
  const isSpent = used >= limit;
  const bar = element("progress", { max: limit, value: used, ariaLabel: "Share of the day's quota" });
  const share = element("small", {}, isSpent ? "spent" : `${Math.floor((100 * used) / limit)}%`);
  return element("div", { className: isSpent ? "quota spent" : "quota" }, bar, share, element("span", {}, number(used)));
}
