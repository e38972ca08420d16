"""What one token was drawn from, in a few rows of the whole vocabulary."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateway.sampling.distribution import Row

AROUND_CUT = 3  # rows on each side


class Odds(NamedTuple):
    """One position, as the sampler sees it."""

    logits: Row
    """After the grammar, the bias and the penalties."""
    weights: Row
    """After the temperature too, and before the filters."""
    kept: NDArray[np.bool_]

    @property
    def kept_count(self) -> int:
        return int(np.count_nonzero(self.kept))

    def rows(self, drawn: int, best: int) -> dict[int, int]:
        """Map ranks, from 0, to tokens: the best, those around the cut, and the drawn one."""
        logits, cut = self.logits, self.kept_count
        allowed = int(np.count_nonzero(logits > -np.inf))
        ahead = np.count_nonzero(logits > logits[drawn])
        rows = {int(ahead + np.count_nonzero(logits[:drawn] == logits[drawn])): drawn}
        rows |= _ranked(logits, 0, min(best, allowed))
        rows |= _ranked(logits, max(cut - AROUND_CUT, 0), min(cut + AROUND_CUT, allowed))
        return dict(sorted(rows.items()))


def _ranked(logits: Row, start: int, stop: int) -> dict[int, int]:
    """Map these ranks to tokens without a full sort. Among equals the lower id is first."""
    head = np.partition(logits, -stop)[-stop:]
    low, high = head[0], np.partition(head, -1 - start)[-1 - start]
    tokens = np.flatnonzero((logits >= low) & (logits <= high))
    tokens = tokens[np.argsort(-logits[tokens], kind="stable")]
    first = int(np.count_nonzero(logits > high))
    return {rank: int(tokens[rank - first]) for rank in range(start, stop)}
