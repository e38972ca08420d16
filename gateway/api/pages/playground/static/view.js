// One turn on the page.
import { element } from "../shared/dom.js";
import { copyButton } from "./copy.js";
import { facts } from "./facts.js";
import { formatted, unformatted } from "./formatting.js";
import { picture } from "./images.js";
import { split } from "./pieces.js";
import { TokenText } from "./tokens.js";
import { wasAnswered } from "./turn.js";

export class TurnView {
  #turn;
  #thought;
  #text;
  #reasoning;
  #answer;
  #copy = copyButton(() => this.#turn.content);
  #facts = element("ul", { className: "facts" });
  #toggle = element("button", { type: "button", ariaPressed: "false" }, "Raw text");

  constructor(turn) {
    const { text, pictures } = turn.question;
    [this.#turn, this.#thought, this.#text] = [turn, new TokenText(turn), new TokenText(turn)];
    this.#reasoning = element("details", {}, element("summary", {}, "Reasoning"), this.#thought.node);
    const byline = element("div", { className: "byline" }, element("span", {}, turn.model), this.#toggle, this.#copy);
    const parts = [byline, this.#reasoning, this.#text.node, this.#facts];
    this.#answer = element("article", { className: "assistant" }, ...parts);
    const question = element("article", { className: "user" }, ...pictures.map(picture), element("p", { className: "text" }, text));
    this.node = element("div", { className: "turn" }, question, this.#answer);
    this.#toggle.onclick = () => {
      this.#toggle.ariaPressed = this.#toggle.ariaPressed === "false";
      this.update();
    };
    this.update();
  }

  update() {
    const [turn, pieces, markup] = [this.#turn, split(this.#turn), formatted(this.#turn.content)];
    const asWritten = !markup || this.#toggle.ariaPressed === "true";
    this.#thought.show(pieces.reasoning, unformatted(turn.reasoning));
    this.#text.show(pieces.content, asWritten ? unformatted(turn.content) : markup);
    this.#text.node.className = asWritten ? "text" : "markdown";
    this.#facts.replaceChildren(...facts(turn));
    this.#reasoning.hidden = !turn.reasoning;
    this.#copy.hidden = !turn.content;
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
