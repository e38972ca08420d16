// The model picker, and the chosen model's state, which it keeps asking for.
import { callJson, readNewest } from "../shared/api.js";
import { byId, element } from "../shared/dom.js";
import { changeSetting, remember, remembered, showKeyProblem } from "./settings.js";

const [BUSY_MS, IDLE_MS, PATIENCE_MS] = [400, 2500, 15000];
let models = [];
let backends = null;
let looks = 0;

export const chosenModel = () => models.find((model) => model.id === byId("model").value);
export const modelThatSees = () => models.find((model) => model.capabilities?.includes("vision"));
export const chooseModel = (id) => changeSetting("model", id);

// `expecting` says whether a request may be about to start a load.
export async function refreshModels(expecting = () => false) {
  const look = ++looks;
  try {
    const list = await readNewest("v1/models", { signal: AbortSignal.timeout(PATIENCE_MS) });
    models = list.data.filter((model) => model.capabilities?.includes("chat") ?? model.engine !== "classifier");
    offer(byId("model"), models.map((model) => [model.id, model.name]), list.default_model);
    showKeyProblem(null);
    showModel(chosenModel());
    backends ??= offerBackends().catch(() => (backends = null));
  } catch (error) {
    if (look !== looks) return;
    showStatus("failed", error.message);
    if (error.status === 401) return showKeyProblem(error); // a new key starts it again
  }
  const again = () => look === looks && !document.hidden && refreshModels(expecting);
  setTimeout(again, expecting() || chosenModel()?.state === "loading" ? BUSY_MS : IDLE_MS);
}

async function offerBackends() {
  const names = new Set((await callJson("v1/engines")).engines.flatMap((engine) => engine.backends));
  offer(byId("backend"), [["", "any"], ...[...names].map((name) => [name, name])]);
}

function offer(select, choices, fallback) {
  const same = (option, index) => option.value === choices[index][0];
  if (select.length === choices.length && [...select.options].every(same)) return;
  const wanted = [remembered(select.id), fallback].find((each) => choices.some(([value]) => value === each));
  select.replaceChildren(...choices.map(([value, label]) => element("option", { value, selected: value === wanted }, label)));
}

function showModel(model) {
  if (!model) return showStatus("failed", "This server has no chat model.");
  if (model.error && model.state === "unloaded") return showStatus("failed", model.error);
  const skills = ["vision", "tools", "reasoning"].filter((name) => model.capabilities?.includes(name));
  showStatus(model.state, [model.progress?.stage ?? model.state, ...skills].join(" · "), model.progress);
}

function showStatus(className, text, progress) {
  const [status, bar] = [byId("status"), byId("progress")];
  status.className = className;
  if (status.textContent !== text) status.textContent = text; // or a screen reader would repeat it
  bar.hidden = !progress;
  if (progress?.total) bar.value = progress.done / progress.total;
  else bar.removeAttribute("value");
}

byId("model").onchange = () => {
  remember(byId("model"));
  refreshModels();
};
document.addEventListener("visibilitychange", () => document.hidden || refreshModels());
