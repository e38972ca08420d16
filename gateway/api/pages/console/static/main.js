// Shows one view at a time, and keeps it fresh while the tab is visible.
import { byId } from "../shared/dom.js";
import { enter, isOpen, watchGate } from "./gate.js";
import * as keys from "./keys.js";
import * as labels from "./labels.js";
import * as models from "./models.js";
import * as review from "./review.js";
import "./shortcuts.js";
import { hideToast } from "./toast.js";
import * as traffic from "./traffic.js";
import { clearTrouble, report } from "./trouble.js";
import * as usage from "./usage.js";
import * as users from "./users.js";

// A view has `refresh` and `POLL_MS`. It may have `open`, which takes the parameters after its name.
const VIEWS = new Map(Object.entries({ review, labels, users, keys, usage, traffic, models }));
const RETRY_MS = 2000;

let timer;
let latest = 0;

function currentName() {
  const [name] = location.hash.slice(1).split("?");
  return VIEWS.has(name) ? name : "review";
}

async function poll() {
  clearTimeout(timer);
  const turn = ++latest;
  if (document.hidden || byId("gate").checkVisibility()) return;
  const view = VIEWS.get(currentName());
  let wait = view.POLL_MS;
  try {
    if (!isOpen()) await enter();
    await view.refresh();
    if (turn === latest) clearTrouble();
  } catch (error) {
    if (turn === latest) report(error);
    wait = RETRY_MS;
  }
  if (turn === latest) timer = setTimeout(poll, wait);
}

function showView() {
  for (const tab of byId("tabs").children) {
    const name = tab.hash.slice(1);
    const isCurrent = name === currentName();
    tab.ariaCurrent = isCurrent ? "page" : null;
    byId(`${name}-view`).hidden = !isCurrent;
  }
  hideToast();
  VIEWS.get(currentName()).open?.(new URLSearchParams(location.hash.split("?")[1]));
  poll();
}

watchGate(poll);
addEventListener("hashchange", showView);
document.addEventListener("visibilitychange", poll);
showView();
