// An answer's Markdown, as a tree for patch.js. Models also write sums, paths and names that only look
// like markup, so a mark is hidden only where it can mean nothing else. The rest is shown as written.
import { Marked } from "../vendor/marked.esm.js";
import { node } from "./patch.js";

// Off: HTML, definitions such as "[1]: https://…", and headings made by the line below them.
const marked = new Marked({ tokenizer: { html() {}, tag() {}, def() {}, lheading() {} } });

const HEADING = /^ *(#{2,} +\S|# +[^\s\p{Ll}])/u; // not "# of items"
const NOT_QUOTED = /^ *>( *\d|\S)/m; // such as ">= 3", "> 5" or Python's ">>>"
// The lexer's time doubles with each level of a quote.
const DEEP_QUOTE = /^([^>\p{L}\n]*>){5}/mu;
const WEB_ADDRESS = /^(https?|mailto):/i;
// What may stand beside a mark. Some scripts put no spaces between words.
const SPACELESS = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}\u3000-\u303f\uff00-\uffef]/u;
const BEFORE_MARK = /^$|[\s(["'“‘«—–]/;
const AFTER_MARK = /^$|[\s)\]"'”’»—–.,:;!?…-]/;

export const parse = (source) => (DEEP_QUOTE.test(source) ? [node("p", {}, source)] : blocks(marked.lexer(source)));

const blocks = (tokens) => tokens.flatMap((token, at) => (token.type === "space" ? [] : block(token, tokens[at - 1])));
const asWritten = (token) => node("p", {}, token.raw.trimEnd());

// From the raw text, because the lexer's own has lost each line's indentation.
const prose = (raw) => inlines(marked.Lexer.lexInline(raw.trimEnd(), marked.defaults));

function block(token, previous) {
  switch (token.type) {
    case "paragraph":
    case "text":
      return node("p", {}, ...prose(token.raw));
    case "heading":
      return HEADING.test(token.raw) ? node(`h${token.depth}`, {}, ...prose(token.raw.replace(/^ *#+ +/, ""))) : asWritten(token);
    case "blockquote":
      return NOT_QUOTED.test(token.raw) || !token.text.trim() ? asWritten(token) : node("blockquote", {}, ...blocks(token.tokens));
    case "hr":
      return token.raw.includes("-") ? node("hr", {}) : asWritten(token); // "___" may be a blank to fill in
    case "list":
      return list(token, previous);
    case "code":
      return codeBlock(token);
    case "table":
      return table(token);
    default:
      return asWritten(token);
  }
}

function list({ ordered, start, items }, previous) {
  const mayBeProduct = previous?.type === "paragraph" && /[\p{L}\p{N})]\s*$/u.test(previous.raw); // "w\n * h"
  return node(ordered ? "ol" : "ul", ordered ? { start } : {}, ...items.map((item) => listItem(item, mayBeProduct)));
}

// Each item keeps its own marker. A browser would renumber them, and show "+" and "-" alike.
function listItem({ raw, tokens }, mayBeProduct) {
  const [marker] = raw.match(/\S+/);
  const isBullet = !mayBeProduct && /^\s*\* +[^\s\d]/.test(raw);
  const [first, second, ...rest] = tokens;
  const body = first?.type === "checkbox" ? [{ ...second, raw: first.raw + second.raw }, ...rest] : tokens;
  const properties = { className: marker.length > 3 ? "wide" : "", style: `list-style-type: ${isBullet ? "disc" : `"${marker} "`}` };
  return { ...node("li", properties, ...blocks(body)), marker };
}

function codeBlock({ raw, text, codeBlockStyle }) {
  const indented = codeBlockStyle === "indented";
  const caption = indented ? "" : raw.match(/(?:`+|~+)(.*)/)[1].trim();
  const code = node("code", {}, indented ? raw.trimEnd() : text);
  return node("figure", {}, node("figcaption", {}, caption), node("pre", {}, code));
}

function table(token) {
  // The lexer would drop the cells that have no column, and the backslash of "\|".
  const cellCount = (line) => line.trim().replace(/^\||\|$/g, "").split("|").length;
  const fits = (line) => cellCount(line) <= token.header.length && !line.includes("\\|");
  if (!token.raw.split("\n").every(fits)) return node("pre", {}, token.raw.trimEnd());
  const row = (tag, cells) => node("tr", {}, ...cells.map((cell) => node(tag, { align: cell.align ?? "" }, ...prose(cell.text))));
  const rows = token.rows.map((cells) => row("td", cells));
  return node("table", {}, node("thead", {}, row("th", token.header)), node("tbody", {}, ...rows));
}

const inlines = (tokens) =>
  tokens.flatMap((token, at) => inline(token, tokens[at - 1]?.raw.at(-1) ?? "", tokens[at + 1]?.raw[0] ?? ""));

// `before` and `after` are the characters on either side.
function inline(token, before, after) {
  switch (token.type) {
    case "em":
    case "strong":
    case "del":
      return emphasis(token, before, after);
    case "codespan": // but in "don`t … can`t" they are apostrophes
      return /[a-z\d]/i.test(before) ? token.raw : node("code", {}, token.raw.replace(/^`+|`+$/g, ""));
    case "link":
    case "image":
      return link(token);
    default:
      return token.raw;
  }
}

function emphasis({ type, raw, text, tokens }, before, after) {
  const mark = raw.slice(0, (raw.length - text.length) / 2);
  const standsApart = (BEFORE_MARK.test(before) || SPACELESS.test(before)) && (AFTER_MARK.test(after) || SPACELESS.test(after));
  const isWords = /[\p{L}\p{N}]/u.test(text) && !/^\/|\/$/.test(text); // not "**/a/**"
  if (standsApart && isWords && mark.length === 2 && mark !== "__") return node(type, {}, ...inlines(tokens));
  const withMarks = [mark, ...inlines(tokens), mark];
  // "*test*" may be a pattern of file names, so it keeps its marks even in italics.
  return standsApart && isWords && mark === "*" ? node("em", {}, ...withMarks) : withMarks;
}

// A link shows where it leads, and a picture is only ever a link.
function link({ raw, href, text, autolink }) {
  if (!WEB_ADDRESS.test(href)) return raw;
  const anchor = (...label) => node("a", { href, target: "_blank", rel: "noopener noreferrer" }, ...label);
  const opening = raw.startsWith("!") ? "!" : "";
  if (autolink || !text || !raw.startsWith(`${opening}[${text}](`)) return anchor(raw);
  return [opening, anchor(...prose(text)), " ", node("small", {}, raw.slice(`${opening}[${text}]`.length))];
}
