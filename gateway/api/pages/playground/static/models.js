// The model picker, and the progress of a load.
import { call } from "../shared/api.js";
import { byId, element } from "../shared/dom.js";

let models = [];
let nextLook;

export const chosenModel = () => models.find((model) => model.id === byId("model").value);

// `expecting` keeps it looking while a request may be about to start a load.
export async function refreshModels(expecting = () => false) {
  clearTimeout(nextLook);
  try {
    const { data } = await (await call("v1/models")).json();
    models = data.filter((model) => model.capabilities?.includes("chat") ?? model.engine !== "classifier");
    offer(byId("model"), models.map((model) => [model.id, model.name]));
    showState();
    if (expecting() || chosenModel()?.state === "loading") {
      nextLook = setTimeout(refreshModels, 400, expecting);
    }
  } catch (error) {
    const locked = error.status === 401;
    byId("status").textContent = locked ? "Enter an API key in the settings." : error.message;
    if (locked) byId("settings").open = true;
  }
}

export async function refreshBackends() {
  const { engines } = await (await call("v1/engines")).json();
  const backends = new Set(engines.flatMap((engine) => engine.backends));
  offer(byId("backend"), [["", "any"], ...[...backends].map((name) => [name, name])]);
}

function offer(select, choices) {
  const same = (option, index) => option.value === choices[index][0];
  if (select.length === choices.length && [...select.options].every(same)) return;
  const kept = select.value;
  select.replaceChildren(
    ...choices.map(([value, label]) => element("option", { value, selected: value === kept }, label)),
  );
}

function showState() {
  const model = chosenModel();
  const { stage, done, total } = model?.progress ?? {};
  const skills = ["vision", "tools", "reasoning"].filter((name) => model?.capabilities?.includes(name));
  const state = stage ?? model?.state ?? "This server has no chat model.";
  byId("status").textContent = [state, ...skills].join(" · ");
  byId("progress").hidden = !stage;
  if (total) byId("progress").value = done / total;
  else byId("progress").removeAttribute("value");
}
