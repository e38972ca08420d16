// Text whose tokens can be picked, with a click or the arrow keys.
import { byId, element } from "../shared/dom.js";
import { showReport } from "./inspector.js";
import { drawnRow, percent, supposed, survives } from "./odds.js";
import { currentSettings } from "./settings.js";

const STEPS = { ArrowLeft: -1, ArrowRight: 1 };
const texts = new WeakMap();
let picked = null;

export class TokenText {
  node = element("p", { className: "text" });
  #turn;
  #pieces = [];

  constructor(turn) {
    this.#turn = turn;
    texts.set(this.node, this);
    this.node.onkeydown = (event) => {
      if (!STEPS[event.key] || event.altKey || event.metaKey || !this.node.querySelector(".token")) return;
      event.preventDefault();
      if (picked?.text === this) step(STEPS[event.key]);
      else pick(this, this.#pieces[0].first);
    };
  }

  // An answer grows at its end, so the spans before that stay.
  show(pieces) {
    const differs = (old, at) => ["text", "first", "last"].some((key) => old[key] !== pieces[at]?.[key]);
    const changed = this.#pieces.findIndex(differs);
    const same = changed < 0 ? this.#pieces.length : changed;
    while (this.node.childNodes.length > same) this.node.lastChild.remove();
    const now = currentSettings();
    for (const piece of pieces.slice(same)) this.node.append(this.#span(piece, now));
    this.#pieces = pieces;
    if (this.node.firstElementChild) this.node.tabIndex = 0;
  }

  spanOf(index) {
    return this.node.childNodes[this.#pieces.findIndex(({ first, last }) => first <= index && index <= last)];
  }

  inspect(index) {
    showReport(this.#turn.tokens[index].sampling, this.#turn.settings, currentSettings());
  }

  repaint(now) {
    if (!this.node.firstElementChild) return;
    this.#pieces.forEach((piece, at) => this.#paint(this.node.childNodes[at], piece, now));
  }

  #reports({ first, last }) {
    return this.#turn.tokens.slice(first, last + 1).map((token) => token.sampling);
  }

  #span(piece, now) {
    if (!this.#turn.tokens[piece.first]?.sampling) return piece.text;
    const shares = this.#reports(piece).map((report) => drawnRow(report).probability);
    const span = element("span", { className: "token", title: shares.map(percent).join(", ") }, piece.text);
    span.onclick = () => pick(this, piece.first);
    span.style.setProperty("--doubt", 1 - Math.min(...shares));
    this.#paint(span, piece, now);
    return span;
  }

  #paint(span, piece, now) {
    const threshold = supposed(this.#turn.settings, now);
    const doomed = (report) => !survives(drawnRow(report), report, threshold);
    span.classList.toggle("doomed", threshold !== null && this.#reports(piece).some(doomed));
  }
}

function pick(text, index) {
  picked?.span.classList.remove("picked");
  picked = { text, index, span: text.spanOf(index) };
  picked.span.classList.add("picked");
  byId("inspector").hidden = false;
  text.inspect(index);
  picked.span.scrollIntoView({ block: "nearest" });
}

function step(by) {
  if (picked.text.spanOf(picked.index + by)) pick(picked.text, picked.index + by);
}

export function closeInspector() {
  if (byId("inspector").contains(document.activeElement)) picked.text.node.focus();
  picked?.span.classList.remove("picked");
  picked = null;
  byId("inspector").hidden = true;
}

export function repaintTokens() {
  const now = currentSettings();
  for (const node of document.querySelectorAll(".text")) texts.get(node)?.repaint(now);
  picked?.text.inspect(picked.index);
}

byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("close").onclick = closeInspector;
