"""One of a request's `n` answers: tokens in, deltas out."""

from dataclasses import dataclass, field

from gateway.chat.output.answer import Answer
from gateway.chat.vocabulary import Vocabulary
from gateway.neutral.events import (
    Candidate,
    Delta,
    FinishReason,
    Logprob,
    SamplingReport,
    TokenLogprobs,
)
from gateway.neutral.requests import GenerationRequest
from gateway.runtime.drafts.ngrams import Drafter
from gateway.runtime.sequence import Sequence
from gateway.sampling.distribution import Row, best_tokens, log_normaliser
from gateway.sampling.report import Odds
from gateway.sampling.sampler import Sampler

LEAST_LOGPROB = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks


def token_logprobs(
    vocabulary: Vocabulary,
    logits: Row,
    chosen: int,
    count: int,
    sampling: SamplingReport | None = None,
) -> TokenLogprobs:
    normaliser = log_normaliser(logits)

    def describe(token: int) -> Logprob:
        logprob = max(float(logits[token]) - normaliser, LEAST_LOGPROB)
        return Logprob(vocabulary.spelling(token), logprob)

    alternatives = [describe(token) for token in best_tokens(logits, count)]
    return TokenLogprobs(describe(chosen), alternatives, sampling)


def sampling_report(vocabulary: Vocabulary, odds: Odds, drawn: int, count: int) -> SamplingReport:
    total = float(odds.weights.sum())
    candidates = [
        Candidate(
            piece=vocabulary.spelling(token),
            rank=rank + 1,
            probability=float(odds.weights[token]) / total,
            kept=bool(odds.kept[token]),
            drawn=token == drawn,
        )
        for rank, token in odds.rows(drawn, count).items()
    ]
    share = min(float(odds.weights[odds.kept].sum()) / total, 1.0)
    return SamplingReport(odds.kept_count, share, candidates)


@dataclass(eq=False)
class Choice:
    request: GenerationRequest
    index: int
    sequence: Sequence
    sampler: Sampler
    answer: Answer
    vocabulary: Vocabulary
    max_tokens: int
    drafter: Drafter | None
    skips_forced: bool
    generated: int = 0
    reported: int = 0
    accepted: int = 0
    rejected: int = 0
    finish_reason: FinishReason | None = None
    certain: list[int] = field(default_factory=list)
    """Forced tokens whose logprobs are wanted. They go through the model as a draft."""

    @property
    def room(self) -> int:
        """How many tokens may follow the next one."""
        return self.max_tokens - self.generated - 1

    @property
    def must_stop_thinking(self) -> bool:
        """Whether the thinking budget is spent. Under a grammar, a character is finished first."""
        answer = self.answer
        unfinished = self.sampler.constraint is not None and answer.is_inside_character
        return answer.is_over_budget and not (unfinished or self.finish_reason)

    def score_prompt(self, rows: list[Row]) -> list[Row]:
        """Consume the rows of logits that score the prompt, and return those for the answer."""
        return rows

    def record(self, token: int, logits: Row | None) -> None:
        """Append a token to the answer, and finish the answer if that token ends it."""
        self.generated += 1
        ended = token in self.vocabulary.end_tokens or token in self.request.stop_tokens
        logprobs = None if logits is None else self._logprobs(token, logits)
        self._write(b"" if ended else self.vocabulary.piece(token), logprobs)
        if not ended:
            self.sampler.accept(token)
            if self.drafter:
                self.drafter.accept(token)
            if self.sampler.constraint and self.sampler.constraint.complete:
                ended = True  # only the end token can follow, so no pass is spent on it
                self.generated = min(self.generated + 1, self.max_tokens)
        if ended or self.answer.stopped:
            self.answer.end(cut_off=False)
            self.finish_reason = "tool_calls" if self.answer.calls else "stop"
        elif self.generated == self.max_tokens:
            self.answer.end(cut_off=True)
            self.finish_reason = "length"

    def skip_forced(self) -> list[int]:
        """Take the tokens that the grammar leaves no choice about, unless logprobs need logits."""
        closing = self._stop_thinking() if self.must_stop_thinking else []
        if self.request.top_logprobs is not None:
            self.certain = self._forced()
            return closing
        taken = closing + self._take(self._forced())
        # Forced tokens can open a think block, and spend its whole budget.
        return taken + self.skip_forced() if self.must_stop_thinking else taken

    def take_delta(self) -> Delta | None:
        parts = self.answer.take()
        if parts.text or parts.reasoning or parts.calls or parts.logprobs or self.finish_reason:
            return Delta(
                request_id=self.request.id,
                choice=self.index,
                text=parts.text,
                logprobs=parts.logprobs,
                finish_reason=self.finish_reason,
                reasoning=parts.reasoning,
                calls=parts.calls,
                tokens=self._unreported(),
                stop_string=self.answer.stop_string,
            )
        return None

    def _logprobs(self, token: int, logits: Row) -> TokenLogprobs | None:
        """Return a token's logprobs. Call this before the sampler's state moves past the draw."""
        request, report = self.request, None
        if request.top_logprobs is None:
            return None
        if count := request.top_candidates:
            report = sampling_report(self.vocabulary, self.sampler.odds(logits), token, count)
        return token_logprobs(self.vocabulary, logits, token, request.top_logprobs, report)

    def _stop_thinking(self) -> list[int]:
        """Append the think block's closing tokens: undrawn, so no logprobs, and not reasoning."""
        self.answer.drop_partial_character()
        spent = self.answer.reasoning_tokens
        taken = self._take(self.vocabulary.encode(self.answer.shape.closing, continuing=True))
        self.answer.reasoning_tokens = spent
        return taken

    def _take(self, tokens: list[int]) -> list[int]:
        taken = []
        for token in tokens:
            if not self.finish_reason:
                self.record(token, None)
                taken.append(token)
        return taken

    def _unreported(self) -> int:
        count, self.reported = self.generated - self.reported, self.generated
        return count

    def _forced(self) -> list[int]:
        constraint = self.sampler.constraint
        if not constraint or not self.skips_forced or self.finish_reason:
            return []
        return constraint.forced()

    def _write(self, piece: bytes, logprobs: TokenLogprobs | None) -> None:
        if piece:
            self.answer.push(piece, logprobs)


@dataclass(eq=False)
class TextChoice(Choice):
    """A raw completion. Even its end token has logprobs, as evaluation harnesses count tokens."""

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
