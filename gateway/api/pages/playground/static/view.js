// One turn on the page.
import { element } from "../shared/dom.js";
import { facts } from "./facts.js";
import { picture } from "./images.js";
import { formatted } from "./markdown.js";
import { split } from "./pieces.js";
import { TokenText, closeInspector } from "./tokens.js";
import { wasAnswered } from "./turn.js";

export class TurnView {
  #turn;
  #thought;
  #text;
  #reasoning;
  #answer;
  #markdown = element("div", { className: "markdown" });
  #facts = element("ul", { className: "facts" });
  #toggle = element("button", { type: "button", ariaPressed: "false" }, "Show tokens");

  constructor(turn) {
    const { text, pictures } = turn.question;
    [this.#turn, this.#thought, this.#text] = [turn, new TokenText(turn), new TokenText(turn)];
    this.#reasoning = element("details", {}, element("summary", {}, "Reasoning"), this.#thought.node);
    const byline = element("div", { className: "byline" }, element("span", {}, turn.model), this.#toggle);
    const parts = [byline, this.#reasoning, this.#text.node, this.#markdown, this.#facts];
    this.#answer = element("article", { className: "assistant" }, ...parts);
    const question = element("article", { className: "user" }, ...pictures.map(picture), element("p", { className: "text" }, text));
    this.node = element("div", { className: "turn" }, question, this.#answer);
    this.#toggle.onclick = () => {
      this.#toggle.ariaPressed = this.#toggle.ariaPressed === "false";
      closeInspector();
      this.update();
    };
    this.update();
  }

  update() {
    const [turn, pieces, markup] = [this.#turn, split(this.#turn), formatted(this.#turn.content)];
    const asWritten = !markup || this.#toggle.ariaPressed === "true";
    this.#thought.show(pieces.reasoning);
    this.#text.show(pieces.content);
    this.#markdown.replaceChildren(asWritten ? "" : markup);
    this.#facts.replaceChildren(...facts(turn));
    this.#reasoning.hidden = !turn.reasoning;
    this.#text.node.hidden = !asWritten;
    this.#toggle.hidden = !markup;
    this.#answer.ariaBusy = !turn.ended;
    this.node.classList.toggle("unsent", Boolean(turn.ended) && !wasAnswered(turn));
  }

  // `ways` are the ways on, as pairs of a button's label and what it does.
  showProblem(message, ways) {
    const buttons = ways.map(([text, onclick]) => element("button", { type: "button", onclick }, text));
    this.#answer.append(element("div", { className: "problem" }, element("p", { role: "alert" }, message), ...buttons));
  }
}
