"""Array functions over one row of logits. They read it where it lies, in as few passes as they can.

A weight is a probability divided by the best token's. Every filter keeps the tokens at or above
some weight, so their intersection is one cutoff, and nothing needs the vocabulary in order.
"""

import numpy as np
from numpy.typing import NDArray

from gateway.sampling.noise import BLOCK, Noise
from gateway.sampling.settings import Sampling

Row = NDArray[np.float32]
Tokens = NDArray[np.intp]

COLUMNS = 1024
FEW_COLUMNS = 64  # picking out more would take longer than reading the whole row
LOWEST = np.finfo(np.float32).min  # only a masked token's logit is lower


def to_weights(logits: Row, best: float, temperature: float) -> Row:
    weights: Row = logits - np.float32(best)
    weights *= np.float32(1 / temperature)
    return np.exp(weights, out=weights)


def block_peaks(logits: Row) -> Row:
    """Return the best logit in each block. A NaN counts as the best."""
    return np.maximum.reduceat(logits, np.arange(0, len(logits), BLOCK))


def column_peaks(logits: Row) -> Row:
    """Return the best logit in each column, with the row written in lines of `COLUMNS`.

    Likely tokens tend to have neighbouring ids, so they share blocks, but seldom columns.
    """
    whole, rest = divmod(len(logits), COLUMNS)
    peaks: Row = logits[: whole * COLUMNS].reshape(-1, COLUMNS).max(axis=0, initial=-np.inf)
    np.maximum(peaks[:rest], logits[whole * COLUMNS :], out=peaks[:rest])
    return peaks


def contenders(logits: Row, peaks: Row, count: int) -> Tokens:
    """Return a few tokens that include the best `count`: all that reach the `count`th peak."""
    floor = max(np.partition(peaks, -count)[-count], LOWEST) if count <= len(peaks) else LOWEST
    (columns,) = np.nonzero(peaks >= floor)
    if len(columns) > FEW_COLUMNS:
        return np.flatnonzero(logits >= floor)
    tokens: Tokens = (np.arange(0, len(logits), COLUMNS)[:, None] + columns).ravel()
    tokens = tokens[: np.searchsorted(tokens, len(logits))]
    return tokens[logits[tokens] >= floor]


def cutoff(weights: Row, settings: Sampling) -> float:
    """Return the least weight that passes every filter. The best token, at 1, always passes."""
    least = settings.min_p
    if settings.sampling_threshold:
        least = max(least, settings.sampling_threshold * float(weights.sum()))
    if 0 < settings.top_k < len(weights):
        weights = weights[contenders(weights, column_peaks(weights), settings.top_k)]
        kth = float(np.partition(weights, -settings.top_k)[-settings.top_k])
        weights = weights[weights >= kth]
        least = max(least, kth)
    if settings.top_p < 1:
        least = max(least, _nucleus_cutoff(weights, settings.top_p))
    return min(least, 1.0)


def draw(logits: Row, peaks: Row, temperature: float, least: float, noise: Noise) -> int:
    """Run the races among the tokens that weigh `least` or more. `peaks` are the blocks'.

    A block weighs between one and `BLOCK` times its peak. So most have lost before they are
    added up, and their weights are never computed.
    """
    best = peaks.max()

    def passing(some: Row) -> Row:
        weights = to_weights(some, best, temperature)
        weights *= weights >= least
        return weights

    slowest = passing(peaks) / noise.blocks
    blocks = np.flatnonzero(BLOCK * slowest >= slowest.max())
    weights = passing(_take_blocks(logits, blocks))
    winner = np.argmax(weights.sum(axis=1) / noise.blocks[blocks])
    return int(BLOCK * blocks[winner] + np.argmax(weights[winner] / noise.places))


def log_normaliser(logits: Row) -> float:
    """Return what to subtract from a logit to get its log-probability."""
    best = float(logits.max())
    return best + float(np.log(to_weights(logits, best, 1).sum()))


def best_tokens(logits: Row, count: int) -> list[int]:
    """Return the `count` most probable tokens, best first."""
    if count == 0:
        return []
    tokens = contenders(logits, column_peaks(logits), count)
    if len(tokens) < count:  # the model itself rules the others out
        tokens = np.arange(len(logits))
    return [int(token) for token in tokens[np.argsort(-logits[tokens], kind="stable")[:count]]]


def _take_blocks(logits: Row, blocks: Tokens) -> Row:
    """Return a line of logits for each block, padding the last block with masked tokens."""
    whole, rest = divmod(len(logits), BLOCK)
    lines = logits[: whole * BLOCK].reshape(whole, BLOCK)
    if blocks[-1] < whole:
        return lines[blocks]
    last = np.full((1, BLOCK), -np.inf, np.float32)
    last[0, :rest] = logits[whole * BLOCK :]
    return np.concatenate([lines[blocks[:-1]], last])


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
