// The keys view: makes, limits, rotates and revokes named keys.
import { callJson } from "../shared/api.js";
import { byId, element } from "../shared/dom.js";
import { ask, field, select } from "./dialog.js";
import { moment, number } from "./format.js";
import { limitOf, LIMITS, PERMISSIONS, rateLimits, readSettings, settingsFields } from "./key-form.js";
import { keyName, readKeys } from "./names.js";
import { look } from "./server.js";
import { report } from "./trouble.js";

export const POLL_MS = 5000;

const GRACE = [[0, "At once"], [3600, "In an hour"], [86_400, "In a day"], [604_800, "In a week"]];

let modelIds = [];
let isStale = true; // the server logs each read of the keys, so they are not polled

export const open = () => (isStale = true);

export async function refresh() {
  modelIds = (await look("v1/models")).data.map((model) => model.id);
  if (!isStale) return;
  const { data, variables } = await readKeys();
  isStale = false;
  byId("key-list").replaceChildren(...data.map(namedCard), ...Object.entries(variables).map(unnamedCard));
  const hasAdminKey = Object.values(variables).includes("GATEWAY_ADMIN_KEY");
  byId("new-key").disabled = !hasAdminKey;
  byId("no-admin-key").hidden = hasAdminKey;
  byId("first-key").hidden = !hasAdminKey || data.length > 0 || Object.values(variables).includes("GATEWAY_API_KEY");
}

function card(title, facts, actions) {
  const button = ([words, onclick]) => element("button", { onclick, ariaLabel: `${words} ${title}` }, words);
  const about = element("div", {}, element("h2", {}, title), element("p", { className: "note" }, facts.filter(Boolean).join(" · ")));
  return element("li", { className: "card" }, about, element("div", { className: "actions" }, ...Object.entries(actions).map(button)));
}

function namedCard(key) {
  const limits = LIMITS.map((each) => {
    const limit = limitOf(key, each);
    return limit !== undefined && `${each.words}: ${limit === null ? "no limit" : number(limit)}`;
  });
  const hasExpired = key.expires_at * 1000 <= Date.now();
  const facts = [
    `Made ${moment(key.created)}`,
    key.expires_at !== null && `${hasExpired ? "Expired" : "Expires"} ${moment(key.expires_at)}`,
    key.models ? `Only ${key.models.join(", ")}` : "All models",
    ...limits,
    key.moderation && `Ad filter: ${key.moderation}`,
    ...key.permissions.map((each) => PERMISSIONS[each]),
  ];
  return card(key.name, facts, { Limit: () => limit(key), Rotate: () => rotate(key), Revoke: () => revoke(key) });
}

function unnamedCard([fingerprint, variable]) {
  return card(keyName(fingerprint), [`In ${variable}`], variable === "GATEWAY_API_KEY" ? { Name: adopt } : {});
}

async function change(path, options) {
  const answer = await callJson(path, options);
  if (answer.key) showSecret(answer);
  isStale = true;
  refresh().catch(report);
}

const pathOf = (key) => `admin/keys/${encodeURIComponent(key.name)}`;
const nameField = () => field("Name", element("input", { name: "name", required: true, maxLength: 64, autocomplete: "off" }));
const typed = (form, name) => new FormData(form).get(name).trim();

function make() {
  const run = (form) => change("admin/keys", { json: { name: typed(form, "name"), ...readSettings(form) } });
  ask({ title: "Make a key", body: [nameField(), ...settingsFields({}, modelIds)], action: "Make", run });
}

function adopt() {
  const secret = element("input", { name: "adopt", type: "password", required: true, maxLength: 4096, autocomplete: "off" });
  const body = [element("p", {}, "It keeps its secret and its usage, and can then be limited."), nameField(), field("Its secret", secret)];
  const run = (form) => change("admin/keys", { json: { name: typed(form, "name"), adopt: typed(form, "adopt") } });
  ask({ title: "Name a key", body, action: "Save", run });
}

// Only what was edited is sent, so that a change from elsewhere is not overwritten.
function limit(key) {
  const fields = element("div", {}, ...settingsFields(key, modelIds));
  const before = readSettings(fields);
  const isEdited = ([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name]);
  async function run() {
    const [after, held] = [readSettings(fields), await callJson(pathOf(key))];
    const edits = Object.fromEntries(Object.entries(after).filter(isEdited));
    // The server replaces all four limits together.
    const newest = (each) => limitOf(limitOf(after, each) === limitOf(before, each) ? held : after, each);
    if ("rate_limits" in edits) edits.rate_limits = rateLimits(newest);
    await change(pathOf(key), { method: "PATCH", json: edits });
  }
  ask({ title: `Limit ${key.name}`, body: [fields], action: "Save", run });
}

function rotate(key) {
  const body = [element("p", {}, "It gets a new secret, and keeps its settings and usage."), field("The old secret ends", select("grace", GRACE))];
  const run = (form) => change(`${pathOf(key)}/rotate`, { json: { grace_seconds: Number(typed(form, "grace")) } });
  ask({ title: `Rotate ${key.name}`, body, action: "Rotate", run });
}

function revoke(key) {
  const body = [element("p", {}, "Its secret stops working at once, and cannot be brought back.")];
  const run = () => change(pathOf(key), { method: "DELETE" });
  ask({ title: `Revoke ${key.name}`, body, action: "Revoke", isDestructive: true, run });
}

function showSecret({ name, key }) {
  const copy = element("button", { type: "button", hidden: !navigator.clipboard }, "Copy"); // plain HTTP has none
  copy.onclick = async () => {
    copy.textContent = await navigator.clipboard.writeText(key).then(() => "Copied", () => "Select it, and copy it by hand");
  };
  const body = [element("p", {}, "Copy it now. It is not shown again."), element("pre", { className: "secret" }, key), copy];
  ask({ title: `The secret of ${name}`, body, action: "Done" });
}

byId("new-key").onclick = make;
