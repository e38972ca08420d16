"""One of a request's `n` answers: logits in, deltas out."""

from gateway.chat.answer import AnswerText
from gateway.chat.vocabulary import Vocabulary
from gateway.generation import ChatRequest, Delta, FinishReason, Logprob, TokenLogprobs
from gateway.sampling.distribution import Row, best_tokens, log_normaliser
from gateway.sampling.sampler import Sampler

LEAST_LOGPROB = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks


class Choice:
    def __init__(
        self,
        request: ChatRequest,
        index: int,
        sampler: Sampler,
        vocabulary: Vocabulary,
        max_tokens: int,
    ) -> None:
        self.request = request
        self.generated = 0
        self._index = index
        self._sampler = sampler
        self._vocabulary = vocabulary
        self._max_tokens = max_tokens
        self._text = AnswerText(request.stop)

    def advance(self, logits: Row) -> tuple[int, Delta]:
        """Draw the next token, and say what it adds to the answer."""
        token = self._sampler.sample(logits)
        self._sampler.accept(token)
        self.generated += 1
        ended = token in self._vocabulary.end_tokens
        if not ended:
            self._text.push(self._vocabulary.piece(token), self._logprobs(logits, token))

        reason: FinishReason | None = None
        if ended or self._text.stopped:
            reason = "stop"
        elif self.generated == self._max_tokens:
            reason = "length"
        text, logprobs = self._text.take(final=reason is not None)
        return token, Delta(self.request.id, self._index, text, logprobs, reason)

    def _logprobs(self, logits: Row, chosen: int) -> TokenLogprobs | None:
        if self.request.top_logprobs is None:
            return None
        normaliser = log_normaliser(logits)

        def describe(token: int) -> Logprob:
            logprob = max(float(logits[token]) - normaliser, LEAST_LOGPROB)
            return Logprob(self._vocabulary.spelling(token), logprob)

        alternatives = best_tokens(logits, self.request.top_logprobs)
        return TokenLogprobs(describe(chosen), [describe(token) for token in alternatives])
