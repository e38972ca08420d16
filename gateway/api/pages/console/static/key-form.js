// The fields of a key's settings.
import { element } from "../shared/dom.js";
import { field, select } from "./dialog.js";

export const LIMITS = [
  { holder: "key", unit: "requests_per_minute", words: "Requests a minute" },
  { holder: "key", unit: "tokens_per_day", words: "Tokens a day" },
  { holder: "user", unit: "requests_per_minute", words: "Each user's requests a minute" },
  { holder: "user", unit: "tokens_per_day", words: "Each user's tokens a day" },
];
export const PERMISSIONS = { metrics: "Read /metrics", models: "Load and unload models" };
const MODES = [["", "As the server's"], ["off", "Off"], ["score", "Score"], ["block", "Block"]];
const LIFTED = "none";

export function settingsFields(key, modelIds) {
  const models = [...new Set([...modelIds, ...(key.models ?? [])])].map((id) => [id, id]);
  const expiry = element("input", { name: "expires_at", type: "datetime-local", max: "9999-12-30T23:59" });
  if (key.expires_at) expiry.value = localTime(key.expires_at);
  return [
    element("div", { className: "pairs" }, ...LIMITS.map((limit) => limitField(limit, key))),
    element("p", { className: "note" }, `An empty limit is the server's, and “${LIFTED}” lifts it.`),
    element("div", { className: "pairs" }, field("Expires", expiry), field("Ad filter", select("moderation", MODES, key.moderation))),
    checkboxes("Only these models (tick none for all)", "models", models, key.models),
    checkboxes("It may also", "permissions", Object.entries(PERMISSIONS), key.permissions),
  ];
}

export function readSettings(container) {
  const value = (name) => container.querySelector(`[name="${name}"]`).value.trim();
  const ticked = (name) => [...container.querySelectorAll(`[name=${name}]:checked`)].map((box) => box.value);
  const typedLimit = ({ holder, unit }) => {
    const typed = value(`${holder}.${unit}`);
    if (!typed) return undefined;
    return typed === LIFTED ? null : Number(typed);
  };
  return {
    rate_limits: rateLimits(typedLimit),
    expires_at: value("expires_at") ? new Date(value("expires_at")) / 1000 : null,
    moderation: value("moderation") || null,
    models: ticked("models").length ? ticked("models") : null,
    permissions: ticked("permissions"),
  };
}

// A limit is undefined where the server's holds, and null where it is lifted.
export const limitOf = (key, { holder, unit }) => key.rate_limits?.[holder]?.[unit];

export function rateLimits(valueOf) {
  const limits = {};
  for (const limit of LIMITS) {
    if (valueOf(limit) !== undefined) (limits[limit.holder] ??= {})[limit.unit] = valueOf(limit);
  }
  return Object.keys(limits).length ? limits : null;
}

function limitField({ holder, unit, words }, key) {
  const limit = limitOf(key, { holder, unit });
  const value = limit === null ? LIFTED : (limit ?? "");
  const rules = { maxLength: 16, pattern: ` *([1-9][0-9]*|${LIFTED}) *`, title: `A whole number, or “${LIFTED}”` };
  return field(words, element("input", { name: `${holder}.${unit}`, value, autocomplete: "off", ...rules }));
}

function checkboxes(legend, name, options, ticked) {
  const box = ([value, words]) =>
    element("label", {}, element("input", { type: "checkbox", name, value, checked: Boolean(ticked?.includes(value)) }), words);
  return element("fieldset", {}, element("legend", {}, legend), ...options.map(box));
}

function localTime(seconds) {
  const offset = new Date(seconds * 1000).getTimezoneOffset() * 60;
  return new Date((seconds - offset) * 1000).toISOString().slice(0, 16);
}
