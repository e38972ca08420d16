"""Array functions over one row of logits.

A weight is a probability divided by the best token's. Every filter keeps the tokens at or above
some weight, so their intersection is one cutoff, and nothing needs the vocabulary in order.
"""

import numpy as np
from numpy.typing import NDArray

from gateway.sampling.settings import Sampling

Row = NDArray[np.float32]

BLOCK = 256


def to_weights(logits: Row, temperature: float) -> Row:
    weights: Row = logits - logits.max()
    weights *= np.float32(1 / temperature)
    return np.exp(weights, out=weights)


def cutoff(weights: Row, settings: Sampling) -> float:
    """The least weight that passes every filter. The best token, at 1, always passes."""
    least = settings.min_p
    if settings.sampling_threshold:
        least = max(least, settings.sampling_threshold * float(weights.sum()))
    if 0 < settings.top_k < len(weights):
        weights = weights[_contenders(weights, settings.top_k)]
        kth = float(np.partition(weights, -settings.top_k)[-settings.top_k])
        weights = weights[weights >= kth]
        least = max(least, kth)
    if settings.top_p < 1:
        least = max(least, _nucleus_cutoff(weights, settings.top_p))
    return min(least, 1.0)


def draw(weights: Row, random: np.random.Generator) -> int:
    """Pick a token in proportion to its weight: first a block of tokens, then one inside it.

    Each pick is an exponential race, whose winner seldom changes when rounding moves the logits.
    A search of the cumulative sum would land on another token far more often.
    """
    start = BLOCK * _race(np.add.reduceat(weights, _block_starts(weights)), random)
    return start + _race(weights[start : start + BLOCK], random)


def log_normaliser(logits: Row) -> float:
    """What to subtract from a logit to get its log-probability."""
    return float(logits.max()) + float(np.log(to_weights(logits, 1).sum()))


def best_tokens(logits: Row, count: int) -> list[int]:
    """The `count` most probable tokens, best first."""
    if count == 0:
        return []
    tokens = _contenders(logits, count)
    return [int(token) for token in tokens[np.argsort(-logits[tokens], kind="stable")[:count]]]


def _block_starts(row: Row) -> NDArray[np.intp]:
    return np.arange(0, len(row), BLOCK)


def _race(weights: Row, random: np.random.Generator) -> int:
    return int(np.argmax(weights / random.standard_exponential(len(weights))))


def _contenders(row: Row, count: int) -> NDArray[np.intp]:
    """A few tokens that include the best `count`: those that match the `count`th best block."""
    peaks = np.maximum.reduceat(row, _block_starts(row))
    if count > len(peaks):
        return np.arange(len(row))
    return np.flatnonzero(row >= np.partition(peaks, -count)[-count])


def _nucleus_cutoff(weights: Row, top_p: float) -> float:
    wanted = top_p * float(weights.sum())
    # Sort only the head, and reach further down when it holds too little.
    for floor in (1e-2, 1e-4, 1e-6, 0):
        head = weights[weights > floor]
        if head.sum() >= wanted:
            break
    head = np.sort(head)[::-1]
    last = np.searchsorted(np.cumsum(head, dtype=np.float64), wanted)
    return float(head[min(int(last), len(head) - 1)])
