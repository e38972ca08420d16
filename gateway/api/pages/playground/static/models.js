// The model picker, and the chosen model's state, which it keeps asking for.
import { call, callJson, readNewest } from "../shared/api.js";
import { byId, element } from "../shared/dom.js";
import { showKeyProblem } from "./key.js";
import { notify } from "./notice.js";
import { changeSetting, remember, remembered } from "./settings.js";
import { showModel, showStatus } from "./status.js";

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
    // The chosen one stays even if it turns out not to chat, so the picker never moves by itself.
    models = list.data.filter((model) => model.kind === "chat" || model.id === byId("model").value);
    offer(byId("model"), models.map((model) => [model.id, model.name]), list.default_model);
    if (look === looks) showKeyProblem(null); // an earlier look may have had another key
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

export async function cancelLoad() {
  const path = `v1/models/${encodeURIComponent(chosenModel().id)}/unload`;
  await call(path, { method: "POST" }).catch((error) => notify(`The load goes on. ${error.message}`));
  refreshModels();
}

async function offerBackends() {
  const names = new Set((await callJson("v1/engines")).engines.flatMap((engine) => engine.backends));
  offer(byId("backend"), [["", "any"], ...[...names].map((name) => [name, name])]);
}

function offer(select, choices, fallback) {
  const same = (option, index) => option.value === choices[index][0];
  if (select.length === choices.length && [...select.options].every(same)) return;
  const wanted = [select.value || remembered(select.id), fallback].find((each) => choices.some(([value]) => value === each));
  select.replaceChildren(...choices.map(([value, label]) => element("option", { value, selected: value === wanted }, label)));
}

byId("model").onchange = () => {
  remember(byId("model"));
  refreshModels();
};
document.addEventListener("visibilitychange", () => document.hidden || refreshModels());
