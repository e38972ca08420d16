// Gives labels and takes them back, one change at a time, in the order of the key presses.
import { call, callJson } from "../shared/api.js";
import { byId } from "../shared/dom.js";
import { closeFor } from "./gate.js";

export const WORDS = { ad: "Ad", normal: "Not an ad" };
const DONE = { ad: "Marked as an ad.", normal: "Marked as not an ad.", null: "Label cleared." };

const known = new Map(); // a text's {label, id}. Several users' rows can share one
const history = [];
const listeners = [];
let changes = Promise.resolve();

export const labelOf = (text) => known.get(text)?.label ?? null;
export const onLabelled = (listener) => listeners.push(listener);
export const settled = () => changes;

export function learnLabels(reviews) {
  for (const { text, label, label_id } of reviews) known.set(text, { label, id: label_id });
}

// A label of null clears it.
export function mark(text, label) {
  return inTurn("The label was not saved.", async () => {
    const earlier = labelOf(text);
    if (label === earlier) return;
    await store(text, label);
    history.push({ text, earlier });
    say(DONE[label]);
  });
}

// Gives the text whose label went back.
export function undo() {
  return inTurn("Nothing was undone.", async () => {
    if (!history.length) return;
    const { text, earlier } = history.at(-1);
    await store(text, earlier);
    history.pop();
    say(earlier ? `Undone. Its label is “${WORDS[earlier]}” again.` : "Undone. It has no label.");
    return text;
  });
}

function inTurn(failure, change) {
  changes = changes.then(change).catch((error) => {
    if (!closeFor(error)) say(`${failure} ${error.message}`, "error");
  });
  return changes;
}

async function store(text, label) {
  if (label) {
    const { data } = await callJson("admin/labels", { json: { data: [{ text, label }] } });
    known.set(text, data[0]);
  } else {
    await call(`admin/labels/${known.get(text).id}`, { method: "DELETE" }).catch((error) => {
      if (error.code !== "not_found") throw error; // it was deleted from elsewhere
    });
    known.delete(text);
  }
  for (const listener of listeners) listener();
}

export function say(message, kind = "") {
  byId("toast").hidden = false;
  byId("undo").hidden = !history.length;
  Object.assign(byId("toast-text"), { textContent: message, className: kind });
}
