// The banner that says why the page is out of date.
import { byId } from "../shared/dom.js";
import { closeFor } from "./gate.js";

const UNREACHABLE = "The server does not answer, so this page is out of date. Trying again…";

export function report(error) {
  if (closeFor(error)) return clearTrouble();
  const message = error.code === "unreachable" ? UNREACHABLE : error.message;
  if (byId("trouble").textContent !== message) byId("trouble").textContent = message;
  byId("trouble").hidden = false;
}

export function clearTrouble() {
  byId("trouble").hidden = true;
}
