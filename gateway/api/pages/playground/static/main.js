// The conversation, and the wiring of the controls.
import { useKeyField } from "../shared/api.js";
import { Answer } from "./answer.js";
import { chatChunks } from "./api.js";
import { byId, element } from "../shared/dom.js";
import { attachFiles, attachUrl, attached, picture } from "./images.js";
import { chosenModel, refreshBackends, refreshModels } from "./models.js";
import { ALTERNATIVES, pick, repaint } from "./tokens.js";

const chat = byId("chat");
let history = [];
let running = null;

function request(messages) {
  return {
    model: chosenModel()?.id,
    messages,
    sampling_threshold: byId("threshold").valueAsNumber,
    temperature: byId("temperature").valueAsNumber,
    top_k: 0, // a model's own defaults would drop tokens that the page shows as kept
    top_p: 1,
    min_p: 0,
    max_tokens: byId("limit").valueAsNumber || null,
    preferred_backend: byId("backend").value || null,
    reasoning_effort: byId("think").checked ? null : "none",
    logprobs: true,
    top_logprobs: ALTERNATIVES,
  };
}

function keepingUp(change) {
  const atEnd = chat.scrollHeight - chat.scrollTop - chat.clientHeight < 40;
  change();
  if (atEnd) chat.scrollTop = chat.scrollHeight;
}

async function send(text, images) {
  const parts = images.map((url) => ({ type: "image_url", image_url: { url } }));
  const question = { role: "user", content: [...parts, { type: "text", text }] };
  const [answer, turns] = [new Answer(), history];
  let begun = false;
  chat.querySelector(".hint")?.remove();
  chat.append(element("article", { className: "user" }, ...images.map(picture), element("p", { className: "text" }, text)), answer.node);
  chat.scrollTop = chat.scrollHeight;
  refreshModels(() => running && !begun);
  try {
    for await (const chunk of chatChunks(request([...turns, question]), running.signal)) {
      begun = true;
      keepingUp(() => answer.add(chunk));
    }
  } catch (error) {
    keepingUp(() => (error.name === "AbortError" ? answer.note("stopped", "warning") : answer.fail(error.message)));
  }
  answer.node.ariaBusy = "false";
  if (begun) {
    turns.push(question, { role: "assistant", content: answer.content });
  } else if (turns === history && !byId("text").value) {
    byId("text").value = text; // it was refused, so it can be mended and sent again
    images.forEach(attachUrl);
  }
}

byId("composer").onsubmit = async (event) => {
  event.preventDefault();
  if (running) return running.abort();
  const [text, images] = [byId("text").value, attached()];
  if (!text.trim() && !images.length) return;
  byId("text").value = "";
  byId("attachments").replaceChildren();
  running = new AbortController();
  byId("send").textContent = "Stop";
  await send(text, images);
  running = null;
  byId("send").textContent = "Send";
};

byId("text").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!running) byId("composer").requestSubmit();
};
document.onkeydown = (event) => {
  if (event.key === "Escape") running ? running.abort() : pick(null);
};
byId("clear").onclick = () => {
  running?.abort();
  history = [];
  chat.replaceChildren();
  pick(null);
  byId("text").focus();
};

byId("text").onpaste = (event) => attachFiles(event.clipboardData.files);
byId("attach").onclick = () => byId("files").click();
byId("files").onchange = (event) => {
  attachFiles(event.target.files);
  event.target.value = "";
};

for (const slider of [byId("threshold"), byId("temperature")]) {
  slider.oninput = () => {
    document.querySelector(`output[for=${slider.id}]`).value = slider.value;
    repaint();
  };
  slider.oninput();
}

function connect() {
  refreshModels();
  refreshBackends().catch(() => {}); // the model picker shows the cause
}

byId("settings").open = matchMedia("(min-width: 760px)").matches;
useKeyField(byId("key"), connect);
byId("model").onchange = () => refreshModels();
connect();
