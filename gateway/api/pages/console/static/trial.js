// Scores a text that the operator types.
import { callJson } from "../shared/api.js";
import { byId, element } from "../shared/dom.js";
import { score } from "./format.js";

const field = byId("trial-text");
const show = (...children) => byId("trial-result").replaceChildren(...children);

byId("trial").onsubmit = async (event) => {
  event.preventDefault();
  const text = field.value;
  show("Scoring…");
  const result = await callJson("admin/scores", { json: { text } }).then(describe, (error) => [
    element("span", { className: "error" }, error.message),
  ]);
  if (field.value === text) show(...result);
};

function describe(answer) {
  const verdict = `${score(answer.score)} ${answer.flagged ? "flagged" : "passes"}`;
  return [
    element("strong", { className: answer.flagged ? "error" : "good" }, verdict),
    element("span", { className: "quiet" }, ` ${answer.stages.join(", ")}`),
  ];
}

field.oninput = () => show();
