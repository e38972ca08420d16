"""Array functions over a batch of rows that `top_k` has cut down to a few candidates each.

Short rows are padded with weights of 0. Every sum runs from left to right, so neither the padding
nor another row can change a draw.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateway.sampling.distribution import Row, Tokens
from gateway.sampling.noise import BLOCK, Noise
from gateway.sampling.settings import Sampling

Matrix = NDArray[np.float32]

MOST_CANDIDATES = 1024  # every row of a batch is padded to the longest


class Candidates(NamedTuple):
    """One row's best `top_k` tokens, and perhaps a few more."""

    tokens: Tokens
    logits: Row
    settings: Sampling
    least: float
    """The least weight that passes `min_p` and `sampling_threshold`."""
    noise: Noise


def sample_candidates(batch: list[Candidates]) -> list[int]:
    return draw(*filtered(batch), [row.noise for row in batch])


def filtered(batch: list[Candidates]) -> tuple[Tokens, Matrix]:
    """Return each row's tokens and their weights, which are 0 where a filter drops a token."""
    tokens, logits = _padded(batch)
    temperature = np.array([row.settings.temperature for row in batch])
    top_k = np.array([row.settings.top_k for row in batch])
    top_p = np.array([row.settings.top_p for row in batch])
    least = np.array([row.least for row in batch], np.float32)

    weights = to_weights(logits, temperature)
    weights *= weights >= np.maximum(cutoffs(weights, top_k, top_p), least)[:, None]
    return tokens, weights


def to_weights(logits: Matrix, temperature: NDArray[np.float64]) -> Matrix:
    scale = (1 / temperature).astype(np.float32)[:, None]
    weights: Matrix = np.exp((logits - logits.max(axis=1, keepdims=True)) * scale)
    return weights


def cutoffs(weights: Matrix, top_k: NDArray[np.intp], top_p: NDArray[np.float64]) -> Row:
    """Return each row's least weight that passes `top_k`, and then `top_p` of what is left."""
    rows = np.arange(len(weights))
    ranked = np.sort(weights, axis=1)[:, ::-1]
    kth = ranked[rows, np.minimum(top_k, weights.shape[1]) - 1]
    mass = np.cumsum(ranked * (ranked >= kth[:, None]), axis=1, dtype=np.float64)
    last = np.argmax(mass >= top_p[:, None] * mass[:, -1:], axis=1)
    least: Row = ranked[rows, last]
    return least


def draw(tokens: Tokens, weights: Matrix, noise: list[Noise]) -> list[int]:
    """Run each row's race among blocks, then the one inside its winner."""
    block_noise = np.array([each.blocks for each in noise])
    place_noise = np.array([each.places for each in noise])
    rows = np.arange(len(tokens))[:, None]
    blocks, places = np.divmod(tokens, BLOCK)

    block_weights = np.zeros(block_noise.shape, np.float32)
    np.add.at(block_weights, (rows, blocks), weights)
    winners = np.argmax(block_weights / block_noise, axis=1, keepdims=True)
    speeds = weights * (blocks == winners) / place_noise[rows, places]
    drawn: list[int] = tokens[rows[:, 0], speeds.argmax(axis=1)].tolist()
    return drawn


def _padded(batch: list[Candidates]) -> tuple[Tokens, Matrix]:
    shape = len(batch), max(len(row.tokens) for row in batch)
    tokens, logits = np.zeros(shape, np.intp), np.full(shape, -np.inf, np.float32)
    for index, row in enumerate(batch):
        tokens[index, : len(row.tokens)] = row.tokens
        logits[index, : len(row.tokens)] = row.logits
    return tokens, logits
