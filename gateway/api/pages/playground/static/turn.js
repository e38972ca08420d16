// A question and its answer as plain data, which is what the browser stores.

export const newTurn = (question, model, settings) => ({
  question,
  model: model?.name ?? "",
  settings,
  reasoning: "",
  content: "",
  tokens: [],
});

export function addChunk(turn, { choices: [choice], meta, moderation, usage, timings }) {
  turn.meta ??= meta;
  turn.verdict ??= moderation?.input;
  turn.usage ??= usage;
  turn.timings ??= timings;
  turn.finish ??= choice?.finish_reason;
  turn.reasoning += choice?.delta.reasoning_content ?? "";
  turn.content += choice?.delta.content ?? "";
  turn.tokens.push(...(choice?.logprobs?.content ?? []));
}

// A question that was refused, or got no word back, is no part of the conversation.
export const wasAnswered = (turn) => Boolean(turn.content || turn.reasoning || turn.finish);

// The last turn is the one being asked.
export function messagesOf(turns, { withPictures }) {
  const asking = ({ question: { text, pictures } }) => {
    const parts = pictures.map((url) => ({ type: "image_url", image_url: { url } }));
    return { role: "user", content: withPictures && parts.length ? [...parts, { type: "text", text }] : text };
  };
  const earlier = turns.slice(0, -1).flatMap((turn) => [asking(turn), { role: "assistant", content: turn.content }]);
  return [...earlier, asking(turns.at(-1))];
}
