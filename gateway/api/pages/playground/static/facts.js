// The small print under an answer.
import { element } from "../shared/dom.js";
import { wasAnswered } from "./turn.js";

const fact = (text, className = "", title = "") => element("li", { className, title }, text);

export function* facts(turn) {
  const { meta, verdict, timings, usage } = turn;
  if (meta) yield origin(meta);
  else if (!turn.ended) yield fact("waiting for the model");
  if (verdict) yield adScore(verdict);
  if (timings?.tokens_per_second) yield fact(`${timings.tokens_per_second} tokens/s`);
  if (timings) yield fact(`first token ${Math.round(timings.first_token_ms)} ms`);
  if (usage) yield fact(`${usage.prompt_tokens_details.cached_tokens} of ${usage.prompt_tokens} cached`);
  if (meta?.truncated_messages) yield fact(`${meta.truncated_messages} old messages left out`, "warning");
  const pictureIgnored = meta?.ignored?.some((path) => path.includes(".content["));
  if (turn.withoutPictures || pictureIgnored) yield fact("pictures left out", "warning");
  if (turn.finish === "length" && usage) yield fact(cutOff(turn), "warning");
  if (turn.ended && wasAnswered(turn) && !turn.finish && !turn.error) yield fact("stopped", "warning");
}

function origin(meta) {
  const doubt = meta.backend_verified === false ? " (unverified)" : "";
  const wanted = [null, meta.backend].includes(meta.preferred_backend) ? "" : `, not ${meta.preferred_backend}`;
  return fact(`computed on ${meta.backend}${doubt}${wanted}`, "backend", meta.device ?? "");
}

function adScore({ results, message }) {
  if (!results) return fact("not scored for ads", "warning", message);
  const score = Math.max(...results.map((each) => each.category_scores.ad));
  return fact(`ad score ${score.toFixed(2)}`, results.some((each) => each.flagged) ? "warning" : "");
}

// The API says "length" for both. With no max_tokens sent, the model's entry may have set one.
function cutOff({ usage, settings: { max_tokens: limit }, context }) {
  const full = limit ? usage.completion_tokens < limit : usage.total_tokens >= context;
  if (full) return `cut off: the context is full at ${usage.total_tokens} tokens`;
  return `cut off by max_tokens (${usage.completion_tokens})`;
}
