"""Folders that the release trained give the scores that they gave."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.release.pins import pinned
from tests.release.servers import CLASSIFIERS, scores

THEN = pinned("classifiers")
NGRAM_TOLERANCE = 1e-6
ENCODER_TOLERANCE = 0.03  # by the CPU, it runs in float or with one of two ranges of int8


@pytest.fixture(scope="module")
def now(open_server):
    def by_name(model):
        found = scores(open_server, model, list(THEN["texts"].values()))
        return dict(zip(THEN["texts"], found, strict=True))

    with ThreadPoolExecutor() as pool:  # two of the workers have torch to import
        return dict(zip(CLASSIFIERS, pool.map(by_name, CLASSIFIERS), strict=True))


@pytest.mark.parametrize("model", ["ngrams", "ngrams-of-both"])
def test_the_ngram_scores(now, model):
    assert now[model] == pytest.approx(THEN["scores"][model], abs=NGRAM_TOLERANCE)


@pytest.mark.parametrize("model", ["encoder-of-both", "cascade"])
def test_the_encoder_scores(now, model):
    assert now[model] == pytest.approx(THEN["scores"][model], abs=ENCODER_TOLERANCE)


def test_the_ngrams_settle_what_they_settled(now):
    cascade, ngrams = THEN["scores"]["cascade"], THEN["scores"]["ngrams-of-both"]
    settled = {name: score for name, score in cascade.items() if score == ngrams[name]}
    assert 0 < len(settled) < len(cascade)
    found = {name: now["cascade"][name] for name in settled}
    assert found == pytest.approx(settled, abs=NGRAM_TOLERANCE)
