"""What both stages learn from, the n-gram model's fit, and the band between the stages."""

import random

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression

from gateway.config.settings import DEFAULT_THRESHOLD
from gateway.engines.classifier.ngrams import BITS, NgramModel, features
from gateway.engines.classifier.text import WINDOW, windows
from gateway.moderation.dataset import Example

Lesson = tuple[str, bool]  # a window, and whether it holds an ad

INVERSE_REGULARISATION = 40
BAND_LOSS = 0.001  # the share of texts that each side may get wrong where the encoder is right


def lessons(examples: list[Example]) -> list[Lesson]:
    """Every window, and each short ad again at the end of ordinary text, as a spammer hides it."""
    chance = random.Random(0)
    normal = [example.text for example in examples if not example.is_ad]
    covers = [text for text in normal if len(text.encode()) > WINDOW / 2] or normal

    def covered(text: str) -> str:
        return windows(" ".join([*chance.choices(covers, k=2), text]))[-1]

    result = [(window, example.is_ad) for example in examples for window in windows(example.text)]
    for example in examples:
        if example.is_ad and len(example.text.encode()) < WINDOW:
            # The second keeps a model from learning that a change of subject is an ad.
            result += [(covered(example.text), True), (covered(chance.choice(normal)), False)]
    return result


def fit_ngrams(material: list[Lesson]) -> NgramModel:
    rows = [features(window) for window, _ in material]
    values = np.concatenate([np.full(len(buckets), value) for buckets, value in rows])
    columns = np.concatenate([buckets for buckets, _ in rows])
    starts = np.cumsum([0] + [len(buckets) for buckets, _ in rows])
    matrix = csr_matrix((values, columns, starts), shape=(len(rows), 2**BITS))
    regression = LogisticRegression(C=INVERSE_REGULARISATION, solver="liblinear", random_state=0)
    regression.fit(matrix, [is_ad for _, is_ad in material])
    return NgramModel(regression.coef_[0].astype(np.float32), float(regression.intercept_[0]))


def choose_band(ngram: list[float], encoder: list[float], is_ad: list[bool]) -> tuple[float, float]:
    """The narrowest band outside which the n-grams lose next to nothing to the encoder.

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
