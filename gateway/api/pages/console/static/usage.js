// The usage view: some days' counts, by day, user, key and model.
import { byId, element } from "../shared/dom.js";
import { drawBars } from "./bars.js";
import { number, sum } from "./format.js";
import { keyName } from "./names.js";
import { download, look } from "./server.js";
import { fillTable, keyCell, userCell } from "./tables.js";
import { report } from "./trouble.js";

export const POLL_MS = 15_000;

const USERS = 50;
const DAY_MS = 86_400_000;

const form = byId("usage-filters");
const query = () => String(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));

export async function refresh() {
  if (!form.checkValidity()) return; // as while a year is being typed
  const asked = query();
  const usage = await look(`admin/usage?limit=${USERS}&${asked}`);
  if (asked !== query()) return;
  drawDays(usage, Number(form.elements.days.value), form.elements.order_by.value);
  fillTable(byId("usage-days"), "Day", usage.days.toReversed(), dayCell);
  fillTable(byId("usage-users"), "User", usage.users, userCell);
  fillTable(byId("usage-keys"), "Key", usage.keys, keyCell);
  fillTable(byId("usage-models"), "Model", usage.models, ({ model }) => [model ?? "Not noted"]);
  byId("usage-more").hidden = !usage.has_more;
  offerKeys(usage.keys);
}

// The server leaves out a day with no use, and the plot must not.
function drawDays(usage, length, measure) {
  const counts = new Map(usage.days.map((each) => [each.day, each[measure]]));
  const days = Array.from({ length }, (_, index) =>
    new Date(Date.parse(usage.day) - (length - 1 - index) * DAY_MS).toISOString().slice(0, 10),
  );
  const most = Math.max(0, ...counts.values());
  const columns = days.map((day) => ({
    title: `${day}: ${number(counts.get(day) ?? 0)}`,
    parts: [{ kind: "main", height: (counts.get(day) ?? 0) / (most || 1) }],
  }));
  drawBars(byId("usage-plot"), { columns, top: most ? number(most) : "", description: `Each day's ${measure}` });
  byId("usage-total").replaceChildren(element("strong", {}, number(sum([...counts.values()]))), ` ${measure}`);
  byId("usage-start").textContent = days[0];
  byId("usage-end").textContent = days.at(-1);
}

function dayCell({ day }) {
  const onclick = () => {
    form.elements.day.value = day;
    form.elements.days.value = 1;
    refresh().catch(report);
  };
  return [element("button", { className: "link", title: "Show only this day", onclick }, day)];
}

function offerKeys(keys) {
  const offered = new Set([...form.elements.key.options].map((option) => option.value));
  const added = keys.filter(({ key }) => key && !offered.has(key));
  form.elements.key.append(...added.map(({ key }) => element("option", { value: key }, keyName(key))));
}

form.onchange = () => refresh().catch(report);
form.onsubmit = (event) => event.preventDefault();
byId("usage-csv").onclick = () => download(`admin/usage?format=csv&${query()}`, "usage.csv").catch(report);
