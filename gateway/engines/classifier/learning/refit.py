"""Fits a correction to the operator's labels, and refuses one that makes a classifier worse."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import csr_matrix
from scipy.special import expit

from gateway.config.settings import DEFAULT_THRESHOLD
from gateway.engines.classifier.cascade import Cascade
from gateway.engines.classifier.learning.correction import Correction, Reading
from gateway.engines.classifier.learning.rehearsal import Row, shipped_rows
from gateway.engines.classifier.ngrams import HASHING, Features, NgramCounts, logit_of
from gateway.engines.classifier.pieces import blocks, pieces

BOUNDARY = logit_of(DEFAULT_THRESHOLD)
SOFTNESS = 3  # logits are sharp, and a loss over them as they are would see only the mistakes
STRENGTH = 30  # the weight of a label against the pull to no correction
FULL_STRENGTH_LABELS = 300  # more labels share the weight of so many
CAUTION = 0.5  # what each training row of the other class adds to the cost of moving its n-gram
NORMAL_WEIGHT = 3  # a wrong flag costs more than a missed ad
CLEAR_MARGIN, ANCHOR_WEIGHT = 0.5, 4  # the logits by which a label is right, and its weight then
WINDOWS_OF_A_TEXT = 4
FEWEST_OF_A_CLASS, LEAST_SHARE = 10, 0.1  # below which the labels are all but of one class
# The shares of held-out normal rows that may become flagged, and of held-out ads missed.
MOST_NEW_FLAGS, MOST_NEW_MISSES = 0.01, 0.03
SCALES = [1, 0.8, 0.6, 0.45, 0.3, 0.2]  # a correction is weakened until it is within those
WEAK, LEAST_MENDED = 0.45, 0.25  # a weaker one must still put this share of the wrong labels right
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

    def is_wrong(self) -> bool:
        return (max((r.logit for r in self.readings), default=-np.inf) >= BOUNDARY) != self.is_ad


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
        """Return the strongest correction that keeps each kind of error in bounds, if any does."""
        correction = self._fit(labels)
        allowed = _within_bounds(self._held_out, correction, slack=0)
        if len(checked := labels[::CHECKED_EVERY]) >= FEWEST_CHECKED:
            trial = self._fit([row for index, row in enumerate(labels) if index % CHECKED_EVERY])
            allowed &= _within_bounds(checked, trial, slack=1)  # one row of a few is chance
        if not allowed:
            return None
        scaled = correction.scaled(max(allowed))
        return scaled if max(allowed) >= WEAK or _mends_many(labels, scaled) else None

    def _fit(self, labels: list[ReadRow]) -> Correction:
        ngrams = self.cascade.ngrams
        return _fit(labels, self._rehearsed, ngrams.counts if ngrams else None)


def sparse_rows(rows: list[Features]) -> csr_matrix:
    values = np.concatenate([np.full(len(buckets), value, np.float32) for buckets, value in rows])
    columns = np.concatenate([buckets for buckets, _ in rows])
    starts = np.cumsum([0] + [len(buckets) for buckets, _ in rows])
    return csr_matrix((values, columns, starts), shape=(len(rows), HASHING.size))


def _mends_many(labels: list[ReadRow], correction: Correction) -> bool:
    wrong = [row for row in labels if row.readings and row.is_wrong()]
    highest = (max(r.logit + correction.of(r) for r in row.readings) for row in wrong)
    mended = sum(
        (logit >= BOUNDARY) == row.is_ad for logit, row in zip(highest, wrong, strict=True)
    )
    return mended >= LEAST_MENDED * len(wrong)


def _within_bounds(rows: list[ReadRow], correction: Correction, slack: int) -> set[float]:
    """Return the scales at which neither the false flags nor the misses grow by too much."""
    allowed = set(SCALES)
    for is_ad, most in ((False, MOST_NEW_FLAGS), (True, MOST_NEW_MISSES)):
        side = [row for row in rows if row.is_ad == is_ad and row.readings]
        shifts = [[(r.logit, correction.of(r)) for r in row.readings] for row in side]
        before = sum(row.is_wrong() for row in side)
        for scale in SCALES:
            highest = (max(logit + scale * shift for logit, shift in each) for each in shifts)
            wrong = sum((logit >= BOUNDARY) != is_ad for logit in highest)
            if wrong - before > max(most * len(side), slack):
                allowed.discard(scale)
    return allowed


class _Aim(NamedTuple):
    reading: Reading
    offset: float
    target: float
    cost: float


def _to_keep(reading: Reading, cost: float, *, firmly: bool = False) -> _Aim:
    """Aim for the score that it has. `firmly` holds it even far from the threshold."""
    offset = 0 if firmly else (reading.logit - BOUNDARY) / SOFTNESS
    return _Aim(reading, offset, expit(offset), cost)


def _fit(labels: list[ReadRow], rehearsed: list[ReadRow], counts: NgramCounts | None) -> Correction:
    """Fit a logistic regression on top of the logits. Rehearsed rows aim to keep their scores.

    Labels of one class would teach that their whole language is that class. So those that are
    already scored rightly keep their scores too. And an n-gram is slow to rise if normal rows had
    it in training, and slow to fall if ads had it.
    """
    ads = sum(row.is_ad for row in labels)
    has_both = min(ads, len(labels) - ads) >= max(FEWEST_OF_A_CLASS, LEAST_SHARE * len(labels))
    weight = STRENGTH * min(1, FULL_STRENGTH_LABELS / max(len(labels), 1))
    aims = [_to_keep(reading, STRENGTH) for row in rehearsed for reading in row.readings[:1]]
    for row in labels:
        for reading in row.readings[:1] if row.is_ad else row.readings:  # an ad's may be innocent
            margin = (reading.logit - BOUNDARY) * (1 if row.is_ad else -1)
            if has_both or margin < CLEAR_MARGIN:
                offset = (reading.logit - BOUNDARY) / SOFTNESS
                cost = weight * (1 if row.is_ad else NORMAL_WEIGHT)
                aims.append(_Aim(reading, offset, float(row.is_ad), cost))
            else:
                aims.append(_to_keep(reading, weight * ANCHOR_WEIGHT, firmly=True))
    readings = [aim.reading for aim in aims]
    offsets, targets, costs = np.array([aim[1:] for aim in aims]).T
    ngrams = sparse_rows([HASHING.features(reading.window) for reading in readings])
    used = np.unique(ngrams.indices)
    ngrams = ngrams[:, used]
    # An embedding says more of a text's topic than of its class, unless both classes are there.
    vectors = [r.features if has_both and r.features is not None else np.empty(0) for r in readings]
    features = np.array(vectors, np.float64)
    stiffness = np.ones((2, len(used) + features.shape[1]))  # against a rise, and against a fall
    if counts:
        stiffness[:, : len(used)] += CAUTION * counts.at(used)

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logits = offsets + ngrams @ weights[: len(used)] + features @ weights[len(used) :]
        misfit = np.dot(costs, np.logaddexp(0, logits) - logits * targets)
        errors = costs * (expit(logits) - targets)
        slope = np.concatenate([ngrams.T @ errors, errors @ features])
        pull = weights * np.where(weights > 0, *stiffness)
        return misfit + np.dot(pull, weights) / 2, slope + pull

    start = np.zeros(len(used) + features.shape[1])
    options = {"maxiter": 100, "maxcor": 5, "ftol": 1e-6}
    weights = SOFTNESS * minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    ngram_weights = np.zeros(HASHING.size, np.float32)
    ngram_weights[used] = weights[: len(used)]
    return Correction(ngram_weights, weights[len(used) :].astype(np.float32))
