// Shows what a stranger wrote: as text, with what is invisible made visible.
import { element } from "../shared/dom.js";
import { count } from "./format.js";
import { findWords } from "./search.js";

const HEAD = 280;
const TAIL = 120;
const AROUND_MATCH = 60;
const EXCERPT = 60;
const MAX_LINES = 6;

// A joiner after a letter or an emoji is spelling, so one is left alone. The fillers are blank letters.
const INVISIBLE = /((?:(?![\t\n]|\r\n|(?<=[^\0-\x7f\p{Cf}])[\u200c\u200d])[\p{Cc}\p{Cf}\u2028\u2029\u115f\u1160\u3164\uffa0\u2800])+)/u;
const STACKED_MARKS = /(\p{M}{3})\p{M}+/gu;

const charactersOf = (text) => [...text.replace(STACKED_MARKS, "$1")];

function defused(text) {
  return text.split(INVISIBLE).map((piece, index) => (index % 2 ? placeholder([...piece]) : piece));
}

function placeholder(characters) {
  const code = characters[0].codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
  const others = characters.length > 1 ? ` +${characters.length - 1}` : "";
  const title = count(characters.length, "invisible character");
  return element("span", { className: "invisible", dir: "ltr", title }, `U+${code}${others}`);
}

// Each of `matched` and `shown` has a boolean for each character. Without `shown`, all are.
function render(characters, matched, shown) {
  const runs = [];
  characters.forEach((character, index) => {
    let kind = matched[index] ? "match" : "plain";
    if (shown && !shown[index]) kind = "gap";
    if (runs.at(-1)?.kind === kind) runs.at(-1).text += character;
    else runs.push({ kind, text: character });
  });
  return runs.flatMap(({ kind, text }) => {
    if (kind === "gap") return element("span", { className: "invisible" }, "…");
    return kind === "match" ? element("mark", {}, ...defused(text)) : defused(text);
  });
}

// Always whole, since long ids differ only at their ends.
export function name(text, search = "") {
  const characters = charactersOf(text);
  return element("bdi", { className: "name" }, ...render(characters, findWords(characters, search).matched));
}

export function excerpt(text) {
  const characters = charactersOf(text.replace(/\s+/g, " ").trim());
  return name(characters.slice(0, EXCERPT).join("") + (characters.length > EXCERPT ? "…" : ""));
}

// A long text shows its two ends, where an ad is usually stuck on, and what the search found.
export function passage(text, search = "") {
  const paragraph = element("p", { className: "passage", dir: "auto" });
  const characters = charactersOf(text);
  const { matched, firsts } = findWords(characters, search);
  if (characters.length <= HEAD + TAIL && text.split("\n").length <= MAX_LINES) {
    paragraph.append(...render(characters, matched));
    return [paragraph];
  }
  const inFolded = characters.map((_, index) => index < HEAD || index >= characters.length - TAIL);
  for (const { start, end } of firsts) inFolded.fill(true, Math.max(0, start - AROUND_MATCH), end + AROUND_MATCH);
  const toggle = element("button", { className: "link" });
  function show(whole) {
    paragraph.replaceChildren(...render(characters, matched, whole ? null : inFolded));
    paragraph.classList.toggle("folded", !whole);
    toggle.textContent = whole ? "Show less" : `Show all ${count([...text].length, "character")}`;
    toggle.ariaExpanded = String(whole);
    toggle.onclick = () => show(!whole);
  }
  show(false);
  return [paragraph, toggle];
}
