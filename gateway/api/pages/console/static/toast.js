// Says what the last change of a label did. It names the text, which may not be on screen.
import { byId, element } from "../shared/dom.js";
import { count } from "./format.js";
import { excerpt } from "./hostile.js";

export function showToast({ message, text, failed, otherFailures, canUndo }) {
  const lines = [element("span", { className: failed ? "error" : "" }, message), " ", element("q", {}, excerpt(text))];
  if (otherFailures) lines.push(element("div", { className: "error" }, `${count(otherFailures, "other change")} did not save.`));
  byId("toast-text").replaceChildren(...lines);
  byId("undo").hidden = !canUndo;
  byId("toast").hidden = false;
}

export function hideToast() {
  byId("toast").hidden = true;
  byId("toast-text").replaceChildren();
}

byId("close-toast").onclick = hideToast;
