// Gives labels and takes them back, one change at a time, in the order of the key presses.
// Each change first asks what the server holds, since another tab may have changed it.
import { call, callJson } from "../shared/api.js";
import { closeFor } from "./gate.js";
import { hideToast, showToast } from "./toast.js";

export const WORDS = { ad: "Ad", normal: "Not an ad" };
const DONE = { ad: "Marked as an ad:", normal: "Marked as not an ad:", null: "Label cleared:" };

const known = new Map(); // a text's {label, label_id, denied_by}. Several rows can share one
const failures = new Map(); // why a text's last change was not saved
const history = [];
const listeners = [];
let changes = Promise.resolve();

export const stateOf = (text) => ({ label: null, ...known.get(text), failure: failures.get(text) });
export const onLabelled = (listener) => listeners.push(listener);
export const dismissFailure = (text) => failures.delete(text);
export const settled = () => changes;

export function learnLabels(rows) {
  for (const { text, label, label_id, denied_by } of rows) known.set(text, { label, label_id, denied_by });
}

export async function lookUp(text) {
  learnLabels([await callJson("admin/labels/lookup", { json: { text } })]);
  return stateOf(text).label;
}

// After an erasure, so that Undo cannot bring an erased text back.
export function forgetLabels() {
  known.clear();
  failures.clear();
  history.length = 0;
  hideToast();
}

// A label of null clears it. So does one that `toggles`, if the server holds that very label.
export function mark(text, wanted, { toggles = false } = {}) {
  return inTurn(() =>
    attempt(text, "The label was not saved.", async () => {
      const earlier = await lookUp(text);
      const label = toggles && wanted === earlier ? null : wanted;
      if (label === earlier) return label ? DONE[label] : "It has no label:";
      await store(text, label);
      history.push({ text, earlier, given: label });
      return DONE[label];
    }),
  );
}

// Gives the text that the last change was to.
export function undo() {
  return inTurn(async () => {
    if (!history.length) return null;
    const { text, earlier, given } = history.at(-1);
    await attempt(text, "Nothing was undone.", async () => {
      const held = await lookUp(text);
      if (held === given) await store(text, earlier);
      history.pop();
      if (held !== given) return `Not undone, since it was changed elsewhere. ${labelInWords(held, "now")}:`;
      return `Undone. ${labelInWords(earlier, "again")}:`;
    });
    return text;
  });
}

const labelInWords = (label, when) => (label ? `Its label is “${WORDS[label]}” ${when}` : "It has no label");

function inTurn(work) {
  changes = changes.then(work);
  return changes;
}

// `change` gives the words that say what it did.
async function attempt(text, failure, change) {
  let message;
  try {
    message = await change();
    failures.delete(text);
  } catch (error) {
    closeFor(error);
    message = `${failure} ${error.message}`;
    failures.set(text, message);
  }
  const failed = failures.has(text);
  showToast({ message, text, failed, otherFailures: failures.size - failed, canUndo: history.length > 0 });
  for (const listener of listeners) listener(text);
}

async function store(text, label) {
  let label_id = null;
  if (label) {
    label_id = (await callJson("admin/labels", { json: { data: [{ text, label }] } })).data[0].id;
  } else {
    await call(`admin/labels/${known.get(text).label_id}`, { method: "DELETE" }).catch(async (error) => {
      if (error.code !== "not_found" || (await lookUp(text))) throw error; // else it is gone anyway
    });
  }
  known.set(text, { ...known.get(text), label, label_id });
}
