// One answer on the page, built from its chunks.
import { element } from "../shared/dom.js";
import { moveByKey, tokenSpans } from "./tokens.js";

export class Answer {
  #facts = element("ul", { className: "facts" });
  #text = element("p", { className: "text", tabIndex: 0, onkeydown: moveByKey });
  #thought = element("p", { className: "text", tabIndex: 0, onkeydown: moveByKey });
  #reasoning = element("details", { hidden: true }, element("summary", {}, "Reasoning"), this.#thought);
  node = element("article", { className: "assistant", ariaBusy: "true" }, this.#reasoning, this.#text, this.#facts);

  get content() {
    return this.#text.textContent;
  }

  add({ choices: [choice], meta, moderation, usage, timings }) {
    if (choice?.delta.role) this.#showOrigin(meta, moderation?.input);
    const { content, reasoning_content: thought } = choice?.delta ?? {};
    if (thought) this.#reasoning.hidden = false;
    if (thought || content) {
      const text = thought || content;
      (thought ? this.#thought : this.#text).append(...tokenSpans(text, choice.logprobs?.content ?? []));
    }
    if (timings?.tokens_per_second) this.note(`${timings.tokens_per_second} tokens/s`);
    if (timings) this.note(`first token ${Math.round(timings.first_token_ms)} ms`);
    if (usage) this.note(`${usage.prompt_tokens_details.cached_tokens} of ${usage.prompt_tokens} cached`);
    if (choice?.finish_reason === "length") this.note("cut off by the limit", "warning");
  }

  note(text, className = "", title = "") {
    this.#facts.append(element("li", { className, title }, text));
  }

  fail(message) {
    this.node.append(element("p", { className: "error", role: "alert" }, message));
  }

  #showOrigin(meta, verdict) {
    const doubt = meta.backend_verified === false ? " (unverified)" : "";
    const wanted = [null, meta.backend].includes(meta.preferred_backend) ? "" : `, not ${meta.preferred_backend}`;
    this.note(`computed on ${meta.backend}${doubt}${wanted}`, "backend", meta.device ?? "");
    if (verdict?.results) {
      const score = Math.max(...verdict.results.map((each) => each.category_scores.ad));
      this.note(`ad score ${score.toFixed(2)}`, verdict.results.some((each) => each.flagged) ? "warning" : "");
    } else if (verdict) {
      this.note("not scored for ads", "warning", verdict.message);
    }
  }
}
