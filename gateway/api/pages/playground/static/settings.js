// The settings panel. Each tab keeps its own values, and a new tab starts from the latest.
import { byId } from "../shared/dom.js";

const STORED = "playground.settings";
const FIELDS = ["threshold", "temperature", "limit", "think", "truncate"];
const saved = JSON.parse(sessionStorage.getItem(STORED) ?? localStorage.getItem(STORED)) ?? {};
sessionStorage.setItem(STORED, JSON.stringify(saved));
const property = (field) => (field.type === "checkbox" ? "checked" : "value");

export const remembered = (id) => saved[id];

export function remember(field) {
  saved[field.id] = field[property(field)];
  for (const storage of [sessionStorage, localStorage]) storage.setItem(STORED, JSON.stringify(saved));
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
  // Said either way, or the entry's default would decide.
  ...(byId("think").checked ? { chat_template_kwargs: { enable_thinking: true } } : { reasoning_effort: "none" }),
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

byId("toggle").onclick = () => showSettings(byId("toggle").ariaExpanded === "false");
