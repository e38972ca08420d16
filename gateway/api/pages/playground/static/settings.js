// The settings panel, whose values outlast a reload.
import { byId } from "../shared/dom.js";

const STORED = "playground.settings";
const FIELDS = ["threshold", "temperature", "limit", "think", "truncate"];
const saved = JSON.parse(localStorage.getItem(STORED)) ?? {};
const property = (field) => (field.type === "checkbox" ? "checked" : "value");

export const remembered = (id) => saved[id];

export function remember(field) {
  saved[field.id] = field[property(field)];
  localStorage.setItem(STORED, JSON.stringify(saved));
}

export function changeSetting(id, value) {
  byId(id)[property(byId(id))] = value;
  remember(byId(id));
}

// As a request's fields.
export const currentSettings = () => ({
  sampling_threshold: byId("threshold").valueAsNumber,
  temperature: byId("temperature").valueAsNumber,
  top_k: 0, // with a model's own filters off, the threshold alone makes the cut
  top_p: 1,
  min_p: 0,
  max_tokens: byId("limit").valueAsNumber || null,
  preferred_backend: byId("backend").value || null,
  reasoning_effort: byId("think").checked ? null : "none",
  truncation: byId("truncate").checked ? "auto" : null,
  logprobs: true,
  top_candidates: 6,
});

export function watchSettings(onSlide) {
  const label = () => document.querySelectorAll("output").forEach((each) => (each.value = byId(each.htmlFor.value).value));
  const restore = () => {
    for (const id of FIELDS.filter((each) => each in saved)) byId(id)[property(byId(id))] = saved[id];
    label();
  };
  byId("settings").oninput = ({ target }) => {
    if (target.id !== "key") remember(target);
    label();
    if (target.type === "range") onSlide();
  };
  addEventListener("pageshow", restore); // after Back, a browser may have put in values of its own
  restore();
}

// Only a small screen hides the panel.
export function showSettings(open) {
  if (!open && byId("settings").contains(document.activeElement)) byId("toggle").focus();
  byId("toggle").ariaExpanded = open;
}

export function showKeyProblem(error) {
  const needed = error?.code === "no_key" ? " Type it here and press Enter." : "";
  byId("key-problem").textContent = error ? error.message + needed : "";
  byId("key").ariaInvalid = Boolean(error);
  if (!error) return;
  showSettings(true);
  byId("key").select();
  byId("key").focus();
  byId("key").scrollIntoView({ block: "nearest" });
}

byId("toggle").onclick = () => showSettings(byId("toggle").ariaExpanded === "false");
