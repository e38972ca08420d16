"""An answer that goes on from raw text, and may repeat and score it first."""

from dataclasses import dataclass, field

from gateway.decoding.choice import Choice
from gateway.decoding.reports import token_logprobs
from gateway.neutral.events import Delta, TokenLogprobs
from gateway.sampling.distribution import Row


@dataclass(eq=False)
class TextChoice(Choice):
    """Even the end token has logprobs, since evaluation harnesses find theirs by counting."""

    echo: str = ""
    logprobs: list[TokenLogprobs] = field(default_factory=list)
    unscored: list[int] = field(default_factory=list)
    """The prompt's tokens whose logprobs are still to come."""

    def score_prompt(self, rows: list[Row]) -> list[Row]:
        tokens, self.unscored = self.unscored[: len(rows)], self.unscored[len(rows) :]
        count = self.request.top_logprobs or 0
        for logits, token in zip(rows, tokens, strict=False):
            self.logprobs.append(token_logprobs(self.vocabulary, logits, token, count))
        rest = rows[len(tokens) :]
        if rest and not self.max_tokens:
            self.finish_reason = "length"
        return rest

    def take_delta(self) -> Delta | None:
        text, logprobs = self.echo + self.answer.take().text, self.logprobs
        self.echo, self.logprobs = "", []
        if text or logprobs or self.finish_reason:
            return Delta(
                self.request.id,
                self.index,
                text,
                logprobs,
                self.finish_reason,
                tokens=self._unreported(),
            )
        return None

    def _write(self, piece: bytes, logprobs: TokenLogprobs | None) -> None:
        self.logprobs += [logprobs] if logprobs else []
        super()._write(piece, None)
