// The users view: one user, or the way to any and a list of those who have a standing.
import { callJson } from "../shared/api.js";
import { byId, element } from "../shared/dom.js";
import { userHash, userLink } from "./names.js";
import * as person from "./person.js";
import { standingWords } from "./standings.js";
import { report } from "./trouble.js";

export const POLL_MS = 5000;

let user = null;
let isStale = true;

export function open(parameters) {
  user = parameters.get("user");
  isStale = true;
  byId("person").hidden = !user;
  byId("people").hidden = Boolean(user);
  if (user) person.open(user);
}

export async function refresh() {
  if (user) await person.refresh();
  else if (isStale) await loadStandings();
}

async function loadStandings(after) {
  byId("more-standings").hidden = true;
  const page = await callJson(`admin/users?${new URLSearchParams({ limit: 100, ...(after && { after }) })}`);
  isStale = false;
  const lines = page.data.map((row) => element("li", {}, row.user === null ? "An erased user" : userLink(row.user), standingWords(row)));
  if (after) byId("standings").append(...lines);
  else byId("standings").replaceChildren(...(lines.length ? lines : [element("li", { className: "quiet" }, "Nobody.")]));
  byId("more-standings").hidden = !page.has_more;
  byId("more-standings").onclick = () => loadStandings(page.last_id).catch(report);
}

byId("find-user").onsubmit = (event) => {
  event.preventDefault();
  location.hash = userHash(byId("user-id").value.trim());
};
