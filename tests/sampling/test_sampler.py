import math
from collections import Counter
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from gateway.errors import GatewayError
from gateway.sampling.distribution import best_tokens, log_normaliser
from gateway.sampling.sampler import Sampler
from gateway.sampling.settings import Sampling

ROUNDING = 1e-4


def reference(logits, settings, bias, prompt, answer, slack=1.0):
    """The documented order, with full sorts, in plain Python. `slack` scales every bound."""
    scores = [float(logit) + bias.get(token, 0) for token, logit in enumerate(logits)]
    for token in {*prompt, *answer}:
        penalty = settings.repetition_penalty
        scores[token] *= 1 / penalty if scores[token] > 0 else penalty
    for token, count in Counter(answer).items():
        scores[token] -= count * settings.frequency_penalty + settings.presence_penalty
    top = max(scores)
    weights = [math.exp((score - top) / settings.temperature) for score in scores]
    total = sum(weights)
    chance = [weight / total for weight in weights]
    ranked = sorted(range(len(chance)), key=lambda token: -chance[token])

    by_k = ranked[: settings.top_k] if settings.top_k > 0 else ranked
    by_p, mass, wanted = [], 0.0, settings.top_p * sum(chance[token] for token in by_k) / slack
    for token in by_k:
        if mass >= wanted and settings.top_p < 1:
            break
        by_p.append(token)
        mass += chance[token]
    floor = max(settings.sampling_threshold, settings.min_p * chance[ranked[0]]) * slack
    kept = [token for token in by_p if chance[token] >= floor] or ranked[:1]
    result = np.zeros(len(logits))
    result[kept] = [chance[token] for token in kept]
    return result / result.sum()


def distribution(sampler, logits):
    """What the sampler would draw from."""
    with patch("gateway.sampling.sampler.draw", return_value=0) as draw:
        sampler.sample(logits)
    weights = draw.call_args.args[0]
    return weights / weights.sum()


def often(default, values):
    return st.one_of(st.just(default), values)


def logits_of(*chances):
    return np.log(np.array(chances, np.float32))


SETTINGS = st.builds(
    Sampling,
    temperature=st.floats(0.2, 2),
    sampling_threshold=often(0.0, st.floats(0, 0.05) | st.floats(0, 0.99)),
    top_k=often(0, st.integers(-1, 12) | st.integers(1, 4000)),
    top_p=often(1.0, st.floats(0, 0.99)),
    min_p=often(0.0, st.floats(0, 1)),
    repetition_penalty=often(1.0, st.floats(0.5, 2)),
    frequency_penalty=often(0.0, st.floats(-2, 2)),
    presence_penalty=often(0.0, st.floats(-2, 2)),
)


@hypothesis_settings(max_examples=300)
@given(SETTINGS, st.integers(1, 3000), st.floats(0.5, 5), st.integers(0, 2**32))
def test_the_distribution_is_that_of_a_slow_reference(settings, size, spread, seed):
    random = np.random.default_rng(seed)
    logits = random.normal(0, spread, size).astype(np.float32)
    likely = np.argsort(-logits)[:20]
    prompt, answer, biased = (random.choice(likely, random.integers(8)).tolist() for _ in range(3))
    bias = {token: random.uniform(-5, 5) for token in biased}
    loose, tight = (
        reference(logits, settings, bias, prompt, answer, 1 + sign * ROUNDING) for sign in (-1, 1)
    )
    assume(np.abs(loose - tight).max() < ROUNDING)  # else a token sits on a bound

    sampler = Sampler(settings, seed=seed, prompt=prompt, logit_bias=bias)
    for token in answer:
        sampler.accept(token)
    before = logits.copy()
    np.testing.assert_allclose(distribution(sampler, logits), tight, atol=3 * ROUNDING)
    assert loose[sampler.sample(logits)] > 0
    assert (logits == before).all()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"sampling_threshold": 0.1}, [50, 30, 15, 0]),
        ({"sampling_threshold": 0.2}, [50, 30, 0, 0]),
        ({"min_p": 0.2}, [50, 30, 15, 0]),
        ({"sampling_threshold": 0.9}, [1, 0, 0, 0]),
        ({"sampling_threshold": 0.1, "temperature": 0.5}, [25, 9, 0, 0]),
        ({"sampling_threshold": 0.35, "top_k": 2}, [1, 0, 0, 0]),  # 0.3, not 0.3 / 0.8
        ({"top_p": 0.6, "top_k": 2}, [1, 0, 0, 0]),  # 0.5 / 0.8 is enough
    ],
)
def test_worked_examples(settings, expected):
    found = distribution(Sampler(Sampling(**settings), seed=0), logits_of(0.5, 0.3, 0.15, 0.05))
    np.testing.assert_allclose(found, np.array(expected) / sum(expected), atol=1e-6)


def test_draws_follow_the_distribution():
    chances = {3: 0.4, 200: 0.1, 256: 0.3, 999: 0.2}
    logits = np.full(1000, -np.inf, np.float32)
    logits[list(chances)] = logits_of(*chances.values())
    sampler, drawn = Sampler(Sampling(), seed=1), Counter()
    for _ in range(5000):
        drawn[token := sampler.sample(logits)] += 1 / 5000
        sampler.accept(token)
    assert drawn == pytest.approx(chances, abs=0.02)


def test_a_draw_depends_on_the_seed_the_choice_and_the_position_alone():
    flat = np.zeros(50_000, np.float32)

    def draw(seed=1, choice=0, history=(7, 8), earlier_draws=0):
        sampler = Sampler(Sampling(), seed=seed, choice=choice)
        for token in history:
            for _ in range(earlier_draws):
                sampler.sample(flat)
            sampler.accept(token)
        return sampler.sample(flat)

    assert draw() == draw(history=(1, 2), earlier_draws=3)
    assert len({draw(), draw(seed=2), draw(seed=-1), draw(choice=1), draw(history=(7,))}) == 5


@pytest.mark.parametrize("temperature", [0, 1])
def test_logits_that_are_not_numbers_are_an_error(temperature):
    with pytest.raises(GatewayError, match="not numbers"):
        Sampler(Sampling(temperature=temperature), seed=0).sample(logits_of(1, np.nan, 2))


@given(st.integers(1, 3000), st.integers(0, 20), st.integers(0, 2**32))
def test_best_tokens_and_their_logprobs(size, count, seed):
    logits = np.random.default_rng(seed).normal(0, 4, size).round(1).astype(np.float32)
    assert best_tokens(logits, count) == np.argsort(-logits, kind="stable")[:count].tolist()
    assert np.exp(logits - log_normaliser(logits)).sum() == pytest.approx(1, abs=1e-4)
