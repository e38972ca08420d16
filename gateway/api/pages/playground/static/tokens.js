// Text, formatted or not, whose tokens can be picked with a click or the arrow keys.
import { byId, element } from "../shared/dom.js";
import { showReport } from "./inspector.js";
import { drawnRow, percent, supposed, survives } from "./odds.js";
import { node, patch } from "./patch.js";
import { currentSettings } from "./settings.js";

const STEPS = { ArrowLeft: -1, ArrowRight: 1 };
const texts = new WeakMap();
let picked = null;

const holds = ({ first, last }, index) => first <= index && index <= last;

export class TokenText {
  node = element("div", { className: "text" });
  #turn;
  #pieces = [];
  #tree = [];

  constructor(turn) {
    this.#turn = turn;
    texts.set(this.node, this);
    this.node.onclick = ({ target }) => {
      const meantOtherwise = target.closest("a") || !getSelection().isCollapsed;
      if (target.matches(".token") && !meantOtherwise) pick(this, target.tokenIndex);
    };
    this.node.onkeydown = (event) => {
      if (!STEPS[event.key] || event.altKey || event.metaKey || event.shiftKey) return;
      if (event.target !== this.node || !this.#hasReports) return;
      event.preventDefault();
      if (picked?.text === this) step(STEPS[event.key]);
      else pick(this, this.#pieces[0].first);
    };
  }

  // `tree` is from formatting.js, for the text that the pieces spell.
  show(pieces, tree) {
    [this.#pieces, this.#tree] = [pieces, tree];
    if (this.#hasReports) this.node.tabIndex = 0;
    this.paint();
  }

  paint() {
    const threshold = supposed(this.#turn.settings, currentSettings());
    const pieceAt = this.#pieces.flatMap((piece) => Array(piece.text.length).fill(piece));
    const withTokens = (child) => {
      if (child.tag) return { ...child, children: child.children.flatMap(withTokens) };
      return cut(child, pieceAt).map(({ text, piece }) => this.#span(text, piece, threshold));
    };
    patch(this.node, this.#tree.flatMap(withTokens));
  }

  has(index) {
    return this.#pieces.some((piece) => holds(piece, index));
  }

  inspect(index) {
    showReport(this.#turn.tokens[index].sampling, this.#turn.settings, currentSettings());
  }

  get #hasReports() {
    return Boolean(this.#turn.tokens[this.#pieces[0]?.first]?.sampling);
  }

  #span(text, piece, threshold) {
    if (!this.#turn.tokens[piece?.first]?.sampling) return text;
    const reports = this.#turn.tokens.slice(piece.first, piece.last + 1).map((token) => token.sampling);
    const shares = reports.map((report) => drawnRow(report).probability);
    const isDoomed = threshold !== null && reports.some((report) => !survives(drawnRow(report), report, threshold));
    const isPicked = picked?.text === this && holds(piece, picked.index);
    const properties = {
      className: ["token", isDoomed && "doomed", isPicked && "picked"].filter(Boolean).join(" "),
      title: shares.map(percent).join(", "),
      style: `--doubt: ${1 - Math.min(...shares)}`,
      tokenIndex: piece.first,
    };
    return node("span", properties, text);
  }
}

// A run of text, cut where one piece ends and the next begins.
function cut({ text, at }, pieceAt) {
  const parts = [];
  for (let start = 0, end = 1; end <= text.length; end++) {
    if (end < text.length && pieceAt[at + end] === pieceAt[at + start]) continue;
    parts.push({ text: text.slice(start, end), piece: pieceAt[at + start] });
    start = end;
  }
  return parts;
}

function setPicked(now) {
  const before = picked;
  picked = now;
  for (const text of new Set([before?.text, now?.text])) text?.paint();
  byId("inspector").hidden = !now;
}

function pick(text, index) {
  setPicked({ text, index });
  text.inspect(index);
  text.node.querySelector(".picked")?.scrollIntoView({ block: "nearest" }); // formatting may hide a token
}

function step(by) {
  if (picked.text.has(picked.index + by)) pick(picked.text, picked.index + by);
}

export function closeInspector() {
  if (byId("inspector").contains(document.activeElement)) picked.text.node.focus();
  setPicked(null);
}

export function repaintTokens() {
  for (const each of document.querySelectorAll(".text, .markdown")) texts.get(each)?.paint();
  picked?.text.inspect(picked.index);
}

byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("close").onclick = closeInspector;
