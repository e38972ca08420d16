"""One choice's sampler: mask, bias, penalties, temperature, filters, draw."""

import copy
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from gateway.errors import GatewayError
from gateway.sampling.constraint import Constraint
from gateway.sampling.distribution import Row, cutoff, draw, to_weights
from gateway.sampling.settings import Sampling

GREEDY_BELOW = 1e-5  # dividing by a smaller temperature could overflow


class Sampler:
    def __init__(
        self,
        settings: Sampling,
        *,
        seed: int,
        choice: int = 0,
        prompt: Collection[int] = (),
        logit_bias: Mapping[int, float] | None = None,
        banned: Collection[int] = (),
        constraint: Constraint | None = None,
    ) -> None:
        self.constraint = constraint
        self._settings = settings
        self._random = np.random.Generator(np.random.Philox(key=(seed % 2**64) << 64 | choice))
        self._origin = self._random.bit_generator.state
        bias = {**(logit_bias or {}), **dict.fromkeys(banned, -np.inf)}
        self._biased = np.fromiter(bias, np.intp)
        self._bias = np.fromiter(bias.values(), np.float32)
        self._prompt = prompt
        self._seen: set[int] = set()
        self._counts: Counter[int] = Counter()
        self._position = 0

    def sample(self, logits: Row) -> int:
        """Draw the next token. This changes neither the logits nor the sampler."""
        logits = self._adjusted(self.constraint.masked(logits) if self.constraint else logits)
        best = int(logits.argmax())
        if not np.isfinite(logits[best]):  # argmax stops at the first NaN
            message = "The model computed logits that are not numbers. Its weights may be damaged."
            raise GatewayError(message, status=500, code="invalid_logits")
        if self._settings.temperature < GREEDY_BELOW:
            return best
        weights = to_weights(logits, self._settings.temperature)
        if least := cutoff(weights, self._settings):
            weights *= weights >= least
        # A counter-based generator: the draw depends on the seed, choice and position alone.
        self._origin["state"]["counter"][1] = self._position
        self._random.bit_generator.state = self._origin
        return draw(weights, self._random)

    def accept(self, token: int) -> None:
        """Record that the answer goes on with this token."""
        if self.constraint:
            self.constraint.accept(token)
        self._counts[token] += 1
        self._seen.add(token)
        self._position += 1

    def fork(self) -> "Sampler":
        """One that draws as this one would, and can accept tokens without changing it."""
        twin = copy.copy(self)
        twin.constraint = self.constraint.copy() if self.constraint else None
        twin._seen, twin._counts = self._seen.copy(), self._counts.copy()
        return twin

    def _adjusted(self, logits: Row) -> Row:
        settings = self._settings
        repetition = settings.repetition_penalty
        counting = settings.frequency_penalty or settings.presence_penalty
        if not (len(self._bias) or repetition != 1 or counting):
            return logits
        logits = logits.copy()
        logits[self._biased] += self._bias
        if repetition != 1:
            self._seen.update(token for token in self._prompt if token >= 0)  # not images
            self._prompt = ()
            seen = np.fromiter(self._seen, np.intp)
            logits[seen] *= np.where(logits[seen] > 0, 1 / repetition, repetition)
        if counting:
            counts = np.fromiter(self._counts.values(), np.float32)
            penalty = settings.frequency_penalty * counts + settings.presence_penalty
            logits[np.fromiter(self._counts, np.intp)] -= penalty
        return logits


def sample_batch(samplers: list[Sampler], rows: list[Row]) -> list[int | GatewayError]:
    """A token for each row. One that cannot be drawn is its own error, and spoils no other."""
    results: list[int | GatewayError] = []
    for sampler, logits in zip(samplers, rows, strict=True):
        try:
            results.append(sampler.sample(logits))
        except GatewayError as error:
            results.append(error)
    return results
