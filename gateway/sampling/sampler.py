"""The sampler: mask, bias, penalties, temperature, filters, draw."""

import copy
import math
from collections import Counter, deque
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from gateway.errors import GatewayError
from gateway.sampling.candidates import MOST_CANDIDATES, Candidates, filtered, sample_candidates
from gateway.sampling.constraint import Constraint
from gateway.sampling.distribution import (
    Row,
    Tokens,
    block_peaks,
    column_peaks,
    contenders,
    cutoff,
    draw,
    to_weights,
)
from gateway.sampling.noise import NoiseSource
from gateway.sampling.report import Odds
from gateway.sampling.settings import Sampling

GREEDY_BELOW = 1e-5  # dividing by a smaller temperature could overflow


class Usage:
    def __init__(self, prompt: Sequence[int], window: int | None) -> None:
        """With a window, only that many of the latest tokens count."""
        self.counts: Counter[int] = Counter()
        """How often each token occurs in the answer."""
        self._seen: set[int] = set()
        self._prompt, self._window = prompt, window
        self._latest: deque[int] = deque()

    def add(self, token: int) -> None:
        self.counts[token] += 1
        if self._window is None:
            self._seen.add(token)
            return
        self._latest.append(token)
        if len(self._latest) > self._window:
            self.counts -= Counter([self._latest.popleft()])

    def seen(self) -> set[int]:
        """Return the tokens in the prompt or the answer, without images' negative tokens."""
        if self._window is None:
            self._seen.update(token for token in self._prompt if token >= 0)
            self._prompt = ()
            return self._seen
        start = max(len(self._prompt) - (self._window - len(self._latest)), 0)
        return {token for token in self._prompt[start:] if token >= 0}.union(self.counts)

    def copy(self) -> "Usage":
        twin = copy.copy(self)
        twin.counts, twin._seen = self.counts.copy(), self._seen.copy()
        twin._latest = self._latest.copy()
        return twin


class Sampler:
    def __init__(
        self,
        settings: Sampling,
        *,
        seed: int,
        choice: int = 0,
        prompt: Sequence[int] = (),
        penalty_window: int | None = None,
        logit_bias: Mapping[int, float] | None = None,
        banned: Collection[int] = (),
        constraint: Constraint | None = None,
    ) -> None:
        self.constraint = constraint
        self._settings = settings
        self._noise = NoiseSource(seed, choice)
        bias = {**(logit_bias or {}), **dict.fromkeys(banned, -np.inf)}
        self._biased = np.fromiter(bias, np.intp)
        self._bias = np.fromiter(bias.values(), np.float32)
        self._usage = Usage(prompt, penalty_window)
        self._position = 0

    def sample(self, logits: Row) -> int:
        """Draw the next token. This changes neither the logits nor the sampler."""
        narrowed = self.narrow(logits)
        return narrowed if isinstance(narrowed, int) else sample_candidates([narrowed])[0]

    def narrow(self, logits: Row) -> Candidates | int:
        """Do all the work that reads the whole row, and return a few candidates or the token."""
        if self.constraint:
            logits = self.constraint.masked(logits)
        # Putting a few logits back is quicker than copying the row.
        changed = self._adjust(logits)
        try:
            if self._settings.temperature < GREEDY_BELOW:
                token = int(logits.argmax())  # it stops at the first NaN
                _finite(logits[token])
                return token
            return self._candidates(logits) or self._draw(logits)
        finally:
            for tokens, before in reversed(changed):
                logits[tokens] = before

    def odds(self, logits: Row) -> Odds:
        """Return what `sample` draws from, by the same arithmetic, without changing any state."""
        logits = self.constraint.masked(logits) if self.constraint else logits.copy()
        self._adjust(logits)
        settings, kept = self._settings, np.zeros(len(logits), np.bool_)
        if settings.temperature < GREEDY_BELOW:
            kept[logits.argmax()] = True
            return Odds(logits, kept.astype(np.float32), kept)
        weights = to_weights(logits, logits.max(), settings.temperature)
        if candidates := self._candidates(logits):
            tokens, passing = filtered([candidates])
            kept[tokens[passing > 0]] = True
        else:
            kept = (weights >= cutoff(weights, settings)) & (weights > 0)
        return Odds(logits, weights, kept)

    def accept(self, token: int) -> None:
        """Advance the grammar, the penalties and the position past this token."""
        if self.constraint:
            self.constraint.accept(token)
        self._usage.add(token)
        self._position += 1

    def fork(self) -> "Sampler":
        """Return a copy that draws as this sampler would, and accepts tokens independently."""
        twin = copy.copy(self)
        twin.constraint = self.constraint.copy() if self.constraint else None
        twin._usage = self._usage.copy()
        return twin

    def _candidates(self, logits: Row) -> Candidates | None:
        """Return the candidates that `top_k` leaves, or None unless they are few."""
        settings = self._settings
        if not 0 < settings.top_k < MOST_CANDIDATES:
            return None
        peaks = column_peaks(logits)
        best = _finite(peaks.max())
        tokens = contenders(logits, peaks, settings.top_k)
        if len(tokens) > MOST_CANDIDATES:
            return None
        least = settings.min_p
        if settings.sampling_threshold:
            total = float(to_weights(logits, best, settings.temperature).sum())
            least = min(max(least, settings.sampling_threshold * total), 1.0)
        noise = self._noise.at(self._position, len(logits))
        return Candidates(tokens, logits[tokens], settings, least, noise)

    def _draw(self, logits: Row) -> int:
        settings, peaks = self._settings, block_peaks(logits)
        best = _finite(peaks.max())
        least = settings.min_p
        if settings.sampling_threshold or settings.top_k > 0 or settings.top_p < 1:
            least = cutoff(to_weights(logits, best, settings.temperature), settings)
        noise = self._noise.at(self._position, len(logits))
        return draw(logits, peaks, settings.temperature, least, noise)

    def _adjust(self, logits: Row) -> list[tuple[Tokens, Row]]:
        """Apply the bias and penalties in place, and return what each of them overwrote."""
        settings, changed = self._settings, []
        if len(self._biased):
            changed.append((self._biased, logits[self._biased]))
            logits[self._biased] += self._bias
        if (repetition := settings.repetition_penalty) != 1:
            seen = np.fromiter(self._usage.seen(), np.intp)
            changed.append((seen, logits[seen]))
            logits[seen] *= np.where(logits[seen] > 0, 1 / repetition, repetition)
        if settings.frequency_penalty or settings.presence_penalty:
            counted = np.fromiter(self._usage.counts, np.intp)
            counts = np.fromiter(self._usage.counts.values(), np.float32)
            changed.append((counted, logits[counted]))
            logits[counted] -= settings.frequency_penalty * counts + settings.presence_penalty
        return changed


def sample_batch(samplers: list[Sampler], rows: list[Row]) -> list[int | GatewayError]:
    """Draw a token for each row. A row that fails gets its error, and spoils no other."""
    narrowed: list[Candidates | int | GatewayError] = []
    for sampler, logits in zip(samplers, rows, strict=True):
        try:
            narrowed.append(sampler.narrow(logits))
        except GatewayError as error:
            narrowed.append(error.with_traceback(None))
    batch = [each for each in narrowed if isinstance(each, Candidates)]
    drawn = iter(sample_candidates(batch) if batch else [])
    return [next(drawn) if isinstance(each, Candidates) else each for each in narrowed]


def _finite(best: float) -> float:
    if not math.isfinite(best):
        message = "The model computed logits that are not numbers. Its weights may be damaged."
        raise GatewayError(message, status=500, code="invalid_logits")
    return best
