"""The randomness of a draw, which depends on the seed, the choice and the position alone.

A token is picked in two exponential races: among blocks of tokens, then among the places in the
winning block. Whoever has the most weight for its noise wins. That seldom changes when rounding
moves the logits, where a search of the cumulative sum would often land on another token.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

BLOCK = 256


class Noise(NamedTuple):
    blocks: NDArray[np.float64]
    places: NDArray[np.float64]


class NoiseSource:
    def __init__(self, seed: int, choice: int) -> None:
        self._random = np.random.Generator(np.random.Philox(key=(seed % 2**64) << 64 | choice))
        self._origin = self._random.bit_generator.state

    def at(self, position: int, vocabulary_size: int) -> Noise:
        self._origin["state"]["counter"][1] = position  # a counter-based generator can jump
        self._random.bit_generator.state = self._origin
        blocks = (vocabulary_size + BLOCK - 1) // BLOCK
        values = self._random.standard_exponential(blocks + BLOCK)
        return Noise(values[:blocks], values[blocks:])
