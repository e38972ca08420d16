// Where each token lies in an answer's text. A token is bytes, and may hold part of a character.

// Each piece is whole characters, with the tokens from `first` to `last` that spell them.
function decode(tokens) {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const pieces = [];
  let [first, start] = [0, 0];
  tokens.forEach(({ bytes }, last) => {
    const text = decoder.decode(Uint8Array.from(bytes), { stream: last < tokens.length - 1 });
    if (!text) return;
    pieces.push({ text, start, first, last });
    [first, start] = [last + 1, start + text.length];
  });
  return pieces;
}

// The tokens also spell what the server leaves out, such as the tags around reasoning.
export function split({ tokens, reasoning, content }) {
  const pieces = decode(tokens);
  const spelled = pieces.map((piece) => piece.text).join("");
  const within = (text, at) => {
    if (at < 0) return [{ text }];
    const clip = (piece) => text.slice(Math.max(piece.start - at, 0), Math.max(piece.start + piece.text.length - at, 0));
    return pieces.map((piece) => ({ ...piece, text: clip(piece) })).filter((piece) => piece.text);
  };
  return {
    reasoning: within(reasoning, spelled.indexOf(reasoning)),
    content: within(content, spelled.lastIndexOf(content)),
  };
}

// In quotes, so that spaces show. Bytes that are not whole characters are written as \xF0.
export function label(bytes) {
  try {
    return JSON.stringify(new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(Uint8Array.from(bytes)));
  } catch {
    const spell = (byte) => (byte < 128 ? label([byte]).slice(1, -1) : `\\x${byte.toString(16).toUpperCase()}`);
    return `"${bytes.map(spell).join("")}"`;
  }
}
