// Shows what a stranger wrote: as text, with what is invisible made visible.
import { element } from "../shared/dom.js";
import { count } from "./format.js";

const HEAD = 280;
const TAIL = 120;
const MAX_LINES = 6;

// A joiner after a letter or an emoji is spelling, so one is left alone. The fillers are blank letters.
const INVISIBLE = /((?:(?![\t\n]|\r\n|(?<=[^\0-\x7f\p{Cf}])[\u200c\u200d])[\p{Cc}\p{Cf}\u2028\u2029\u115f\u1160\u3164\uffa0\u2800])+)/u;
const STACKED_MARKS = /(\p{M}{3})\p{M}+/gu;

export function defused(text) {
  const pieces = text.replace(STACKED_MARKS, "$1").split(INVISIBLE);
  return pieces.map((piece, index) => (index % 2 ? placeholder([...piece]) : piece));
}

function placeholder(characters) {
  const code = characters[0].codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
  const others = characters.length > 1 ? ` +${characters.length - 1}` : "";
  const title = count(characters.length, "invisible character");
  return element("span", { className: "invisible", dir: "ltr", title }, `U+${code}${others}`);
}

export const name = (text) => element("bdi", { className: "name" }, ...defused(text));

// A long text shows its two ends, where an ad is usually stuck on, and a button for the rest.
export function passage(text) {
  const shown = element("p", { className: "passage", dir: "auto" });
  const characters = [...text.replace(STACKED_MARKS, "$1")];
  const isLong = characters.length > HEAD + TAIL;
  if (!isLong && text.split("\n").length <= MAX_LINES) {
    shown.append(...defused(text));
    return [shown];
  }
  const gap = element("span", { className: "invisible" }, "…");
  const ends = () => [...defused(characters.slice(0, HEAD).join("")), gap, ...defused(characters.slice(-TAIL).join(""))];
  const toggle = element("button", { className: "link" });
  function show(whole) {
    shown.replaceChildren(...(isLong && !whole ? ends() : defused(text)));
    shown.classList.toggle("folded", !whole);
    toggle.textContent = whole ? "Show less" : `Show all ${count([...text].length, "character")}`;
    toggle.ariaExpanded = String(whole);
    toggle.onclick = () => show(!whole);
  }
  show(false);
  return [shown, toggle];
}
