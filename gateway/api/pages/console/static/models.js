// The models view. Rows are updated in place, so that a button keeps the focus.
import { call } from "../shared/api.js";
import { byId, element } from "../shared/dom.js";
import { number, size, sum } from "./format.js";
import { look } from "./server.js";
import { report } from "./trouble.js";

export const POLL_MS = 1000;

// The load goes on after the request's wait, or the operator has cancelled it.
const NOT_FAILURES = ["model_loading", "model_unloaded"];
const ACTIONS = { unloaded: "Load", loading: "Cancel", loaded: "Unload", unloading: "Unload" };

let rows = new Map();

export async function refresh() {
  const [{ data: models }, { data: sessions }] = await Promise.all([look("v1/models"), look("v1/sessions")]);
  const ids = models.map((model) => model.id);
  if (JSON.stringify(ids) !== JSON.stringify([...rows.keys()])) {
    rows = new Map(ids.map((id) => [id, modelRow(id)]));
    byId("model-list").replaceChildren(...[...rows.values()].map((row) => row.item));
  }
  for (const model of models) update(rows.get(model.id), model, sessions.filter((each) => each.model === model.id));
  const memory = sum(models.filter((model) => model.state === "loaded").map((model) => model.memory ?? 0));
  byId("memory-total").textContent = `Memory is estimated, with a full KV pool.${memory ? ` Loaded models with an estimate take ${size(memory)}.` : ""}`;
}

function modelRow(id) {
  const part = (tag, className) => element(tag, { className });
  const row = {
    title: part("h2", ""), about: part("p", "note"), state: part("span", ""), facts: part("dl", ""),
    button: part("button", ""), bar: part("progress", ""), stage: part("span", "note"), error: part("p", "error"),
    failure: null,
  };
  row.bar.ariaLabel = `Progress of ${id}`;
  row.progress = element("div", { className: "progress" }, row.bar, row.stage);
  const names = element("div", { className: "names" }, element("div", {}, row.title, row.state), row.about);
  row.item = element("li", { className: "card" }, names, row.facts, row.button, row.progress, row.error);
  return row;
}

function update(row, model, sessions) {
  if (model.state !== row.model?.state) row.failure = null;
  row.model = model;
  const state = model.error && model.state === "unloaded" ? "failed" : model.state;
  const about = [model.name !== model.id && model.id, model.engine, model.context && `${number(model.context)} tokens`];
  write(row.title, model.name);
  write(row.about, about.filter(Boolean).join(" · "));
  write(row.state, state);
  row.state.className = `state ${state}`;
  write(row.error, model.error ?? row.failure ?? "");
  showFacts(row, model, sessions);
  showProgress(row, model.progress);
  write(row.button, ACTIONS[model.state]);
  row.button.ariaLabel = `${ACTIONS[model.state]} ${model.id}`;
  row.button.ariaDisabled = String(model.state === "unloading");
  row.button.onclick = (event) => act(row, event);
}

// Writing the same text again would drop the selection of someone who is copying an error.
function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function showFacts(row, model, sessions) {
  const total = (name) => number(sum(sessions.map((session) => session[name])));
  const facts = {
    Backend: sessions.map((session) => session.backend).filter(Boolean).join(", "),
    Memory: model.memory && size(model.memory),
    Running: sessions.length && total("running"),
    Waiting: sessions.length && total("waiting"),
  };
  const fact = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value || "–"));
  row.facts.replaceChildren(...Object.entries(facts).map(fact));
}

function showProgress(row, progress) {
  row.progress.hidden = !progress;
  if (!progress) return;
  const { stage, done, total } = progress;
  const bytes = stage === "downloading" ? ` (${size(done)} of ${size(total)})` : "";
  row.stage.textContent = total ? `${stage}, ${Math.floor((100 * done) / total)}%${bytes}` : stage;
  if (total) row.bar.value = done / total;
  else row.bar.removeAttribute("value");
}

async function act(row, event) {
  const { id, state } = row.model;
  if (state === "unloading" || event.detail > 1) return; // a double click would cancel its own load
  row.failure = null;
  const path = `v1/models/${encodeURIComponent(id)}/${state === "unloaded" ? "load" : "unload"}`;
  update(row, { ...row.model, state: state === "unloaded" ? "loading" : "unloading", error: null }, []);
  const failure = await call(path, { json: {} }).then(() => null, (error) => error);
  await refresh().catch(report);
  if (failure && !NOT_FAILURES.includes(failure.code)) {
    row.failure = failure.message;
    write(row.error, row.model.error ?? row.failure);
  }
}
