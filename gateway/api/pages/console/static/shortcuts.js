// The keys of whichever list of texts is on screen.
import { byId } from "../shared/dom.js";
import { undo } from "./labelling.js";
import { visibleList } from "./list.js";

const MOVES = { j: 1, k: -1, arrowdown: 1, arrowup: -1 };
const ACTIONS = {
  a: (list) => list.markCurrent("ad"),
  n: (list) => list.markCurrent("normal"),
  c: (list) => list.markCurrent(null),
  u: () => undo().then((text) => visibleList()?.focusText(text)),
  "/": (list) => list.list.closest("section").querySelector("[name=search]").focus(),
};

// On a Cyrillic or Greek layout, a key goes by its place.
function keyOf({ key, code }) {
  return (/^[ -~]+$/.test(key) ? key : code.replace("Key", "")).toLowerCase();
}

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.closest("input, textarea, select");
  const list = visibleList();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !list || document.querySelector("dialog")) return;
  const key = keyOf(event);
  if (key.startsWith("arrow") && !event.target.closest(".texts")) return; // they scroll the page
  if (!(key in MOVES || key in ACTIONS)) return;
  event.preventDefault();
  if (key in MOVES) list.move(MOVES[key]);
  else if (!event.repeat) ACTIONS[key](list); // a held key would label the whole list
});

byId("undo").onclick = ACTIONS.u;
