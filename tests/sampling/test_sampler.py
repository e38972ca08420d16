import math
import weakref
from collections import Counter
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from gateway.errors import GatewayError
from gateway.sampling.distribution import best_tokens, log_normaliser, to_weights
from gateway.sampling.sampler import Sampler, sample_batch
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
    by_k += [token for token in ranked[len(by_k) :] if chance[token] == chance[by_k[-1]]]
    by_p, mass, wanted = [], 0.0, settings.top_p * sum(chance[token] for token in by_k) / slack
    for token in by_k:
        if by_p and mass >= wanted and settings.top_p < 1 and chance[token] < chance[by_p[-1]]:
            break
        by_p.append(token)
        mass += chance[token]
    floor = max(settings.sampling_threshold, settings.min_p * chance[ranked[0]]) * slack
    kept = [token for token in by_p if chance[token] >= min(floor, chance[ranked[0]])]
    result = np.zeros(len(logits))
    result[kept] = [chance[token] for token in kept]
    return result / result.sum()


def reference_draw(chances, seed, position):
    """Both races in full. The noise is spelled out, since seeds must keep their tokens."""
    random = np.random.Generator(np.random.Philox(key=seed << 64, counter=[0, position, 0, 0]))
    blocks = [chances[start : start + 256] for start in range(0, len(chances), 256)]
    winner = np.argmax([block.sum() / random.standard_exponential() for block in blocks])
    block = blocks[winner]
    return 256 * winner + np.argmax(block / random.standard_exponential(len(block)))


def distribution(sampler, logits):
    """What the sampler would draw from."""
    adjusted = np.empty_like(logits)

    def keep_row(row, *_):
        adjusted[:] = row  # the sampler puts it back as it was
        return 0

    with (
        patch("gateway.sampling.sampler.draw", side_effect=keep_row) as from_row,
        patch("gateway.sampling.candidates.draw", return_value=[0]) as from_candidates,
    ):
        sampler.sample(logits)
    if from_row.called:
        _, _, temperature, least, _ = from_row.call_args.args
        weights = to_weights(adjusted, adjusted.max(), temperature)
        weights *= weights >= least
    else:
        (tokens,), (kept,), _ = from_candidates.call_args.args
        weights = np.bincount(tokens, kept, minlength=len(logits))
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


ROWS = st.tuples(
    SETTINGS,
    st.sampled_from([0, 0.5, 3, 10]),  # the spread of its logits
    st.booleans(),  # whether they tie
    st.sampled_from([0, 0.5, 0.99, 1]),  # the share that is masked, as by a grammar
    st.integers(0, 2**32),
)


@hypothesis_settings(max_examples=150)
@given(st.lists(ROWS, min_size=1, max_size=5), st.integers(1, 5) | st.integers(250, 2600))
def test_a_batch_draws_what_the_reference_draws_for_each_row_alone(batch, size):
    samplers, rows, expected = [], [], []
    for settings, spread, tied, masked, seed in batch:
        random = np.random.default_rng(seed)
        logits = random.normal(0, spread, size).round(0 if tied else 6).astype(np.float32)
        logits[random.permutation(size)[1 : round(masked * size)]] = -np.inf
        answer = random.integers(size, size=random.integers(4)).tolist()
        samplers.append(Sampler(settings, seed=seed))
        for token in answer:
            samplers[-1].accept(token)
        rows.append(logits)
        bounds = (reference(logits, settings, {}, [], answer, 1 + s * ROUNDING) for s in (-1, 1))
        expected.append({reference_draw(chances, seed, len(answer)) for chances in bounds})

    before = np.array(rows)
    drawn = sample_batch(samplers, rows)
    assert np.array_equal(rows, before)
    assert drawn == [sampler.sample(row) for sampler, row in zip(samplers, rows, strict=True)]
    for token, (first, *others) in zip(drawn, expected, strict=True):
        assert token == first or others  # then a token sits on a bound


@pytest.mark.parametrize(
    "settings", [{}, {"min_p": 0.05}, {"temperature": 0.7, "top_k": 20, "top_p": 0.8}]
)
def test_only_a_few_tokens_are_weighed(settings):
    logits = np.random.default_rng(0).normal(0, 2, 151_936).astype(np.float32)
    logits[[11, 279, 151_935]] = 20
    with patch("numpy.exp", wraps=np.exp) as exp:
        assert Sampler(Sampling(**settings), seed=0).sample(logits) in (11, 279, 151_935)
    assert 0 < sum(call.args[0].size for call in exp.call_args_list) < len(logits) / 50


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


@pytest.mark.parametrize("settings", [{"temperature": 0}, {}, {"top_k": 2}, {"top_p": 0.5}])
@pytest.mark.parametrize(
    ("place", "value"), [(0, np.nan), (2999, np.nan), (1500, np.inf), (slice(None), -np.inf)]
)
def test_logits_that_are_not_numbers_fail_their_own_row(settings, place, value):
    good = np.random.default_rng(0).normal(0, 3, 3000).astype(np.float32)
    bad = good.copy()
    bad[place] = value
    sampler = Sampler(Sampling(**settings), seed=0)
    before, error, after = sample_batch([sampler] * 3, [good, bad, good])
    assert before == after == sampler.sample(good)
    assert isinstance(error, GatewayError)
    with pytest.raises(GatewayError, match="not numbers"):
        sampler.sample(bad)


def test_best_tokens_include_impossible_ones_when_too_few_are_possible():
    assert best_tokens(np.array([-np.inf, 1, -np.inf], np.float32), 2) == [1, 0]


@given(st.integers(1, 3000), st.integers(0, 20), st.integers(0, 2**32))
def test_best_tokens_and_their_logprobs(size, count, seed):
    logits = np.random.default_rng(seed).normal(0, 4, size).round(1).astype(np.float32)
    assert best_tokens(logits, count) == np.argsort(-logits, kind="stable")[:count].tolist()
    assert np.exp(logits - log_normaliser(logits)).sum() == pytest.approx(1, abs=1e-4)


def test_a_row_that_fails_lets_go_of_its_sampler_while_its_error_is_kept():
    sampler = Sampler(Sampling(), seed=0)
    held = weakref.ref(sampler)
    (error,) = sample_batch([sampler], [np.full(3, np.nan, np.float32)])
    del sampler
    assert error.code == "invalid_logits"
    assert held() is None


@hypothesis_settings(max_examples=200)
@given(SETTINGS, st.integers(2, 3000), st.booleans(), st.integers(1, 20), st.integers(0, 2**32))
def test_the_report_is_what_the_draw_is_given(settings, size, ties, best, seed):
    random = np.random.default_rng(seed)
    logits = random.normal(0, 3, size).astype(np.float32).round(0 if ties else 6)
    banned = random.choice(size, size // 2, replace=False).tolist()
    bias, answer = {int(logits.argmax()): -1.0}, np.argsort(-logits)[1:4].tolist()
    sampler = Sampler(settings, seed=seed, logit_bias=bias, banned=banned)
    for token in answer:
        sampler.accept(token)
    before, drawn = logits.copy(), sampler.sample(logits)

    odds = sampler.odds(logits)
    assert np.array_equal(logits, before)
    assert sampler.sample(logits) == drawn
    assert odds.kept[drawn]
    assert np.array_equal(odds.kept, distribution(sampler, logits) > 0)
    unfiltered = settings.model_copy(
        update={"sampling_threshold": 0, "top_k": 0, "top_p": 1, "min_p": 0}
    )
    chances = reference(logits, unfiltered, bias | dict.fromkeys(banned, -np.inf), [], answer)
    assert np.allclose(odds.weights / odds.weights.sum(), chances, rtol=1e-3, atol=1e-9)

    order = np.argsort(-odds.logits, kind="stable")[: size - len(banned)].tolist()
    cut = odds.kept_count
    wanted = {*range(best), *range(cut - 3, cut + 3), order.index(drawn)}
    rows = odds.rows(drawn, best)
    assert list(rows.items()) == [row for row in enumerate(order) if row[0] in wanted]
    assert all(odds.kept[token] == (rank < cut) for rank, token in rows.items())


def test_a_greedy_draw_is_reported_as_certain():
    odds = Sampler(Sampling(temperature=0), seed=0).odds(logits_of(0.2, 0.4, 0.4))
    assert odds.weights.tolist() == odds.kept.tolist() == [0, 1, 0]
    assert odds.rows(1, 1) == {0: 1, 1: 2, 2: 0}
