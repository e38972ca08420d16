// Scores a text that the operator types, and offers to label it.
import { callJson } from "../shared/api.js";
import { byId, element } from "../shared/dom.js";
import { labelControls, updateControls } from "./choices.js";
import { evidence, score } from "./format.js";
import { dismissFailure, lookUp, onLabelled } from "./labelling.js";

const field = byId("trial-text");
const show = (...children) => byId("trial-result").replaceChildren(...children);
let latest = 0;
let offered = ""; // the text that the label's buttons are for

async function showScore() {
  const turn = ++latest;
  show("Scoring…");
  const result = await callJson("admin/scores", { json: { text: field.value } }).then(describe, (error) => [
    element("span", { className: "error" }, error.message),
  ]);
  if (turn === latest) show(...result);
}

function describe(answer) {
  const verdict = `${score(answer.score)} ${answer.flagged ? "flagged" : "passes"}`;
  return [
    element("strong", { className: answer.flagged ? "error" : "good" }, verdict),
    element("span", { className: "quiet" }, ` ${evidence(answer.stages)}`),
  ];
}

byId("trial").onsubmit = (event) => {
  event.preventDefault();
  showScore();
  lookUp(field.value).then(updateControls, () => {}); // the score's own error says what is wrong
};

field.oninput = () => {
  latest++;
  show();
  dismissFailure(offered); // it has no row to be saved from
  offered = field.value;
  byId("trial-label").replaceChildren(...(field.value.trim() ? labelControls(field.value) : []));
};

onLabelled((text) => text === field.value && showScore());
