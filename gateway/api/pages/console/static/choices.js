// The buttons that label one text, and the line that says why its label does not hold.
import { element } from "../shared/dom.js";
import { name } from "./hostile.js";
import { mark, onLabelled, stateOf, WORDS } from "./labelling.js";

export function labelControls(text, clearWord = "Clear") {
  const buttons = Object.entries(WORDS).map(([label, words]) => {
    const onclick = (event) => {
      const toggles = stateOf(text).label === label && event.detail < 2; // a double click keeps its label
      mark(text, label, { toggles });
    };
    return element("button", { type: "button", value: label, className: label, onclick }, words);
  });
  const clear = element("button", { type: "button", className: "link", onclick: () => mark(text, null) }, clearWord);
  const remark = element("p", { className: "remark error" });
  function update() {
    const state = stateOf(text);
    for (const button of buttons) button.ariaPressed = String(button.value === state.label);
    if (!state.label && document.activeElement === clear) buttons.at(-1).focus();
    clear.disabled = !state.label;
    remark.replaceChildren(...remarkOn(state));
  }
  update();
  return [element("div", { className: "choices", role: "group", ariaLabel: "Label", update }, ...buttons, clear), remark];
}

function remarkOn({ label, denied_by, failure }) {
  if (failure) return [failure];
  if (label !== "normal" || !denied_by) return [];
  return ["Still an ad to the filter: the deny list matches “", name(denied_by), "”, and overrules labels. Change it in models.json."];
}

export function updateControls() {
  for (const choices of document.querySelectorAll(".choices")) choices.update();
}

onLabelled(updateControls);
