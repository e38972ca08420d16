// The review list's keys.
import { byId } from "../shared/dom.js";
import { undo } from "./labels.js";
import { focusText, markCurrent, move } from "./queue.js";

const MOVES = { j: 1, k: -1, arrowdown: 1, arrowup: -1 };
const ACTIONS = {
  a: () => markCurrent("ad"),
  n: () => markCurrent("normal"),
  c: () => markCurrent(null),
  u: () => undo().then(focusText),
  "/": () => byId("search").focus(),
};

// On a Cyrillic or Greek layout, a key goes by its place.
function keyOf({ key, code }) {
  return (/^[ -~]+$/.test(key) ? key : code.replace("Key", "")).toLowerCase();
}

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, textarea, select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !byId("queue").checkVisibility()) return;
  const key = keyOf(event);
  if (key.startsWith("arrow") && !event.target.closest("#reviews")) return; // they scroll the page
  if (!(key in MOVES || key in ACTIONS)) return;
  event.preventDefault();
  if (key in MOVES) move(MOVES[key]);
  else if (!event.repeat) ACTIONS[key](); // a held key would label the whole list
});

byId("undo").onclick = ACTIONS.u;
