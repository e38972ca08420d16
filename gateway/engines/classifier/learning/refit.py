"""Fits a correction to the operator's labels, and refuses one that makes a classifier worse."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import csr_matrix
from scipy.special import expit

from gateway.config.settings import DEFAULT_THRESHOLD
from gateway.engines.classifier.cascade import Cascade
from gateway.engines.classifier.learning.correction import Correction, Reading
from gateway.engines.classifier.learning.rehearsal import Row, shipped_rows
from gateway.engines.classifier.ngrams import HASHING, Features, logit_of
from gateway.engines.classifier.pieces import blocks, pieces

BOUNDARY = logit_of(DEFAULT_THRESHOLD)
SOFTNESS = 3  # logits are sharp, and a loss over them as they are would see only the mistakes
STRENGTHS = [30.0, 8.0, 2.0]  # the weight of the labels against the pull to no correction
NORMAL_WEIGHT = 4  # a wrong flag costs more than a missed ad
NORMAL_MARGIN = 1  # so a normal label pulls even where it is already just below the threshold
WINDOWS_OF_A_TEXT = 4
TOLERATED_LOSS = 0.015  # the share of the shipped held-out rows that may turn wrong, net
CHECKED_EVERY = 4  # one label in so many is held out, if there are enough
FEWEST_CHECKED = 5


@dataclass(frozen=True, eq=False)
class ReadRow:
    is_ad: bool
    readings: list[Reading]
    """The row's most ad-like windows, highest logit first."""

    @classmethod
    def of(cls, row: Row, cascade: Cascade) -> "ReadRow":
        def read(texts: list[str]) -> list[Reading]:
            readings = (each for text in texts for each in cascade.read(text))
            corrected = (replace(each, logit=cascade.corrected(each)) for each in readings)
            return sorted(corrected, key=lambda reading: -reading.logit)

        found = pieces(row.text)
        readings = read(found)
        in_blocks = read([block for piece in found for block in blocks(piece)])
        if not row.is_ad:
            readings = sorted([*readings, *in_blocks], key=lambda reading: -reading.logit)
        elif in_blocks and in_blocks[0].logit > 0:
            readings = in_blocks
        elif len(found) > 1 and readings[0].logit <= 0:
            readings = []  # which piece is the ad is unknown, and a wrapper must not be learned
        return cls(row.is_ad, readings[:WINDOWS_OF_A_TEXT])

    def is_wrong(self, correction: Correction | None = None) -> bool:
        logits = [r.logit + (correction.of(r) if correction else 0) for r in self.readings]
        return (max(logits, default=-np.inf) >= BOUNDARY) != self.is_ad


class Refitter:
    """Fits corrections to one cascade. It reads the shipped rows once, which can take seconds."""

    def __init__(self, cascade: Cascade) -> None:
        self.cascade = cascade
        rehearsed = self.read(shipped_rows(held_out=False))
        self._rehearsed = [row for row in rehearsed if not row.is_wrong()]
        self._held_out = self.read(shipped_rows(held_out=True))

    def read(self, rows: Iterable[Row]) -> list[ReadRow]:
        return [ReadRow.of(row, self.cascade) for row in rows]

    def refit(self, labels: list[ReadRow]) -> Correction | None:
        """Return the strongest correction that is no worse on held-out rows, if there is one."""
        checked = labels[::CHECKED_EVERY]
        others = [row for index, row in enumerate(labels) if index % CHECKED_EVERY]
        for strength in STRENGTHS:
            if len(checked) >= FEWEST_CHECKED:
                trial = _fit(others, self._rehearsed, strength)
                if _added_mistakes(checked, trial) > 0:
                    continue
            correction = _fit(labels, self._rehearsed, strength)
            if _added_mistakes(self._held_out, correction) <= TOLERATED_LOSS * len(self._held_out):
                return correction
        return None


def sparse_rows(rows: list[Features]) -> csr_matrix:
    values = np.concatenate([np.full(len(buckets), value, np.float32) for buckets, value in rows])
    columns = np.concatenate([buckets for buckets, _ in rows])
    starts = np.cumsum([0] + [len(buckets) for buckets, _ in rows])
    return csr_matrix((values, columns, starts), shape=(len(rows), HASHING.size))


def _added_mistakes(rows: list[ReadRow], correction: Correction) -> int:
    return sum(row.is_wrong(correction) - row.is_wrong() for row in rows)


def _fit(labels: list[ReadRow], rehearsed: list[ReadRow], strength: float) -> Correction:
    """Fit a logistic regression on top of the logits. Rehearsed rows aim to keep their scores."""
    readings, targets = [], []
    for row in labels:  # the other windows of an ad may be innocent
        labelled = row.readings[:1] if row.is_ad else row.readings
        for reading in labelled:
            readings.append(reading)
            targets.append(float(row.is_ad))
    for reading in (reading for row in rehearsed for reading in row.readings[:1]):
        readings.append(reading)
        targets.append(expit((reading.logit - BOUNDARY) / SOFTNESS))

    offsets = (np.array([reading.logit for reading in readings]) - BOUNDARY) / SOFTNESS
    is_normal = np.array(targets) == 0
    offsets += NORMAL_MARGIN * is_normal
    costs = strength * np.where(is_normal, NORMAL_WEIGHT, 1)
    ngrams = sparse_rows([HASHING.features(reading.window) for reading in readings])
    used = np.unique(ngrams.indices)
    ngrams = ngrams[:, used]
    vectors = [np.empty(0) if each.features is None else each.features for each in readings]
    features = np.array(vectors, np.float64)

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logits = offsets + ngrams @ weights[: len(used)] + features @ weights[len(used) :]
        misfit = np.dot(costs, np.logaddexp(0, logits) - logits * targets)
        errors = costs * (expit(logits) - targets)
        slope = np.concatenate([ngrams.T @ errors, errors @ features])
        return misfit + np.dot(weights, weights) / 2, slope + weights

    start = np.zeros(len(used) + features.shape[1])
    options = {"maxiter": 60, "maxcor": 5, "ftol": 1e-6}
    weights = SOFTNESS * minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    ngram_weights = np.zeros(HASHING.size, np.float32)
    ngram_weights[used] = weights[: len(used)]
    return Correction(ngram_weights, weights[len(used) :].astype(np.float32))
