// Ties formatted text to what the model wrote. That finds each word's token, and shows that none is lost.
import { parse } from "./markdown.js";

const ONLY_MARKS = /^[\s*~`#>|:[\]-]*$/;

// In these trees a text is a run, {text, at}, where `at` is its place in the source.
export const unformatted = (source) => [{ text: source, at: 0 }];

// Null if the source is best shown as it was written: it is plain prose, or formatting would change it.
export function formatted(source) {
  const isProse = ({ tag, children }) => tag === "p" && children.every((child) => typeof child === "string");
  try {
    const tree = parse(source);
    return tree.every(isProse) ? null : located(tree, source);
  } catch {
    return null; // also for quotes or lists that are nested too deep to parse
  }
}

// Throws unless the tree holds all of the source, in order, but for Markdown's marks.
function located(tree, source) {
  let cursor = 0;

  function skipTo(place) {
    if (place < 0 || !ONLY_MARKS.test(source.slice(cursor, place))) throw new Error("The formatting changed the text.");
  }

  function runOf(line) {
    const words = line.trim();
    const place = source.indexOf(words, cursor);
    skipTo(place);
    cursor = place + words.length;
    return { text: line, at: place - line.indexOf(words) };
  }

  function visit(child) {
    // By lines, because in a quote or a list the source has marks between them.
    if (typeof child === "string") return child.split(/(?<=\n)/).map(runOf);
    if (child.marker) runOf(child.marker);
    return { ...child, children: child.children.flatMap(visit) };
  }

  const runs = tree.flatMap(visit);
  skipTo(source.length);
  return runs;
}
