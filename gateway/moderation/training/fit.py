"""The n-gram model's fit, and the band between the stages."""

import zlib
from dataclasses import replace

import numpy as np
from scipy.sparse import diags
from sklearn.linear_model import LogisticRegression

from gateway.config.settings import DEFAULT_THRESHOLD
from gateway.engines.classifier.familiarity import SeenTerms
from gateway.engines.classifier.learning.refit import BOUNDARY, sparse_rows
from gateway.engines.classifier.ngrams import HASHING, NgramCounts, NgramModel
from gateway.moderation.training.lessons import Lesson

INVERSE_REGULARISATION = 20
SMOOTHING = 2
FOLDS = 3
WRONGLY_FLAGGED = 0.01  # the share of normal windows that may reach the default threshold
MOST_SHARPNESS = 5
BAND_LOSS = 0.001  # the share of texts that each side may get wrong where the encoder is right


def fit_ngrams(material: list[Lesson]) -> NgramModel:
    """Fit a logistic regression, scaling n-grams by how unevenly the classes use them (NBSVM)."""
    matrix = sparse_rows([HASHING.features(lesson.window) for lesson in material])
    is_ad = np.array([lesson.is_ad for lesson in material])
    weights = np.array([lesson.weight for lesson in material])
    present = matrix.sign().T
    in_ads, in_normal = (present @ (weights * side) + SMOOTHING for side in (is_ad, ~is_ad))
    scales = np.sqrt(np.abs(np.log(in_ads / in_ads.sum() / (in_normal / in_normal.sum()))))
    regression = LogisticRegression(
        C=INVERSE_REGULARISATION,
        solver="liblinear",
        dual=True,
        tol=0.01,
        max_iter=1000,
        random_state=0,
    )
    regression.fit(matrix @ diags(scales), is_ad, sample_weight=weights)
    return NgramModel(
        weights=(regression.coef_[0] * scales).astype(np.float32),
        bias=float(regression.intercept_[0]),
        vocabulary=SeenTerms.of(lesson.window for lesson in material),
        counts=NgramCounts.of(present @ ~is_ad, present @ is_ad),
    )


def fit_sharpened_ngrams(material: list[Lesson]) -> NgramModel:
    """Fit the n-grams, and scale their logits by cross-validated scores of normal windows."""
    normal_logits = []
    for fold in range(FOLDS):
        seen = [lesson for lesson in material if _fold(lesson) != fold]
        if len({lesson.is_ad for lesson in seen}) == 2:
            model = fit_ngrams(seen)
            unseen = [each for each in material if _fold(each) == fold and not each.is_ad]
            normal_logits += [model.logit(lesson.window) for lesson in unseen]
    cut = float(np.quantile(normal_logits or [BOUNDARY], 1 - WRONGLY_FLAGGED))
    return sharpened(fit_ngrams(material), sharpness(cut))


def sharpness(cut: float) -> float:
    """Return the factor that takes logit `cut` to the default threshold. A score of 0.5 stays."""
    return BOUNDARY / min(max(cut, BOUNDARY / MOST_SHARPNESS), BOUNDARY)


def sharpened(model: NgramModel, factor: float) -> NgramModel:
    return replace(model, weights=model.weights * np.float32(factor), bias=model.bias * factor)


def _fold(lesson: Lesson) -> int:
    return zlib.crc32(lesson.window.encode()) % FOLDS


def choose_band(ngram: list[float], encoder: list[float], is_ad: list[bool]) -> tuple[float, float]:
    """Return the narrowest band outside which the n-grams do almost as well as the encoder.

    It reaches up to the default threshold at least, so that a settled ad is also flagged.
    """
    scores, truth = np.array(ngram), np.array(is_ad)
    lost = ((np.array(encoder) > 0.5) == truth) & ((scores > 0.5) != truth)
    allowed = BAND_LOSS * len(scores)
    lows = [0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001]
    highs = [DEFAULT_THRESHOLD, 0.95, 0.98, 0.99, 0.999]
    return (
        next((low for low in lows if lost[scores <= low].sum() <= allowed), 0),
        next((high for high in highs if lost[scores >= high].sum() <= allowed), 1),
    )
