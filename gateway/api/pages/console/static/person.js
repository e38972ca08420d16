// One end user: their standing, usage and kept texts.
import { callJson } from "../shared/api.js";
import { byId, element } from "../shared/dom.js";
import { ask, field, select } from "./dialog.js";
import { count } from "./format.js";
import { name } from "./hostile.js";
import { forgetLabels, settled } from "./labelling.js";
import { resetLists, TextList } from "./list.js";
import { reviewRow } from "./row.js";
import { look } from "./server.js";
import { setStanding, standingWords } from "./standings.js";
import { fillTable } from "./tables.js";
import { report } from "./trouble.js";

const DAYS = 30;
const TERMS = [["", "Until it is lifted"], [3600, "An hour"], [86_400, "A day"], [604_800, "A week"], [2_592_000, "30 days"]];

let user = null;
let hasStandings = false; // the server logs each read of them, so they are not polled

const texts = new TextList(byId("person-texts"), {
  path: "admin/reviews",
  filters: () => [["user", user], ...new FormData(byId("person-filters"))],
  row: reviewRow,
  nothing: () => "No such text of theirs is kept. Only likely ads are, while review is on.",
});
texts.watch(byId("person-filters"));

export function open(id) {
  user = id;
  hasStandings = false;
  texts.reset();
  byId("person-filters").reset();
  byId("person-name").replaceChildren(name(user));
  for (const part of ["person-standings", "person-erased"]) byId(part).replaceChildren();
  showDays([]);
}

export async function refresh() {
  await Promise.all([loadUsage(user), hasStandings || loadStandings(user), texts.loadOnce()]);
}

const showDays = (days) => fillTable(byId("person-usage"), "Day", days.toReversed(), ({ day }) => [day]);

async function loadUsage(asked) {
  const { days } = await look(`admin/usage?${new URLSearchParams({ user: asked, days: DAYS })}`);
  if (asked === user) showDays(days);
}

async function loadStandings(asked) {
  const { data } = await callJson(`admin/users?${new URLSearchParams({ user: asked, limit: 100 })}`);
  if (asked !== user) return;
  hasStandings = true;
  const lines = data.map((row) => {
    const lift = element("button", { className: "link", hidden: row.standing === "normal" }, "Lift");
    lift.onclick = () => change({ user: asked, key: row.key, standing: "normal" }).catch(report);
    return element("li", {}, standingWords(row), " ", lift);
  });
  byId("person-standings").replaceChildren(...(lines.length ? lines : [element("li", { className: "quiet" }, "Neither banned nor trusted")]));
}

async function change(standing) {
  await setStanding(standing);
  await loadStandings(standing.user);
}

function askStanding(standing, action, meaning) {
  const whom = user;
  const run = (form) => {
    const seconds = Number(form.elements.term.value);
    return change({ user: whom, standing, until: seconds ? Date.now() / 1000 + seconds : null });
  };
  const body = [element("p", {}, name(whom)), element("p", {}, meaning), field("For", select("term", TERMS))];
  ask({ title: `${action} this user`, body, action, isDestructive: standing === "banned", run });
}

function askErasure() {
  const whom = user;
  async function run() {
    await settled();
    const { reviews, labels, answers } = await callJson("admin/users/erase", { json: { user: whom } });
    forgetLabels();
    resetLists();
    byId("person-erased").textContent = `Erased ${count(reviews, "kept text")}, ${count(labels, "label")} and ${count(answers, "stored answer")}.`;
    refresh().catch(report);
  }
  const meaning = "Their texts, stored answers and the labels made from them are deleted for good, and their usage loses its name. A ban stays.";
  ask({ title: "Erase this user", body: [element("p", {}, name(whom)), element("p", {}, meaning)], action: "Erase", isDestructive: true, run });
}

byId("ban").onclick = () => askStanding("banned", "Ban", "Their requests are refused, under every key.");
byId("trust").onclick = () => askStanding("trusted", "Trust", "Their texts are still scored, but never blocked.");
byId("erase").onclick = askErasure;
