// Finds in a text what the server's search found there: each word, in any case.

// As near as JavaScript comes to Python's casefold, by which ß matches SS.
const fold = (character) => character.toLowerCase().toUpperCase().toLowerCase();

// Gives whether each character is in a match, and the span of each word's first match.
export function findWords(characters, search) {
  const matched = characters.map(() => false);
  const firsts = [];
  const words = new Set([...search].map(fold).join("").match(/\S+/g));
  if (!words.size) return { matched, firsts };
  const pieces = characters.map(fold);
  const folded = pieces.join("");
  const sources = pieces.flatMap((piece, index) => Array(piece.length).fill(index));
  for (const word of words) {
    const first = folded.indexOf(word);
    for (let at = first; at >= 0; at = folded.indexOf(word, at + word.length)) {
      const [start, end] = [sources[at], sources[at + word.length - 1] + 1];
      matched.fill(true, start, end);
      if (at === first) firsts.push({ start, end });
    }
  }
  return { matched, firsts };
}
