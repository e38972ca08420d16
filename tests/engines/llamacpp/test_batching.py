"""Batching and the cache, on real llama.cpp: neither may change an answer."""

from unittest.mock import patch

import pytest

from gateway.engines.llamacpp.context import LlamaContext
from gateway.sampling.settings import Sampling
from tests.support.engine import load, request, run

STORY = "The quick brown fox jumps over the lazy dog. " * 30
ROUNDING = 0.1


@pytest.fixture
def engine(tiny_checkpoint):
    with load(tiny_checkpoint) as adapter:
        yield adapter


@pytest.fixture
def assert_as_if_alone(tiny_checkpoint):
    def check(requests, answers):
        for each, answer in zip(requests, answers, strict=True):
            with load(tiny_checkpoint) as cold:
                (expected,) = run(cold, each)
            assert answer.text == expected.text
            assert answer.logprobs == pytest.approx(expected.logprobs, abs=ROUNDING)

    return check


def test_eight_streams_share_each_forward_pass(engine):
    requests = [request(f"{index}", max_tokens=20) for index in range(8)]
    forward = LlamaContext.forward
    with patch.object(LlamaContext, "forward", autospec=True, side_effect=forward) as spy:
        run(engine, *requests)
    assert max(len(call.args[1]) for call in spy.call_args_list) == 8
    assert spy.call_count <= 22


def test_each_request_in_a_batch_keeps_its_own_settings(engine, assert_as_if_alone):
    settings = [
        Sampling(temperature=0),
        Sampling(temperature=1.5),
        Sampling(top_k=3),
        Sampling(sampling_threshold=0.01),
        Sampling(temperature=0.5, frequency_penalty=2, repetition_penalty=1.5),
    ]
    requests = [request("Hello", sampling=each, seed=5) for each in settings]
    answers = run(engine, *requests)
    assert len({answer.text for answer in answers}) == len(settings)
    assert_as_if_alone(requests, answers)


def test_a_next_turn_and_an_edited_message_reuse_their_prefix(engine, assert_as_if_alone):
    (first,) = run(engine, request(STORY + "Why?"))
    later = [request(STORY + "Why?", "Because.", "And then?"), request(STORY + "Where?")]
    answers = [run(engine, each)[0] for each in later]
    assert first.end.cached_tokens == 0
    assert answers[0].end.cached_tokens >= first.end.prompt_tokens
    assert 0 < first.end.prompt_tokens - answers[1].end.cached_tokens < 15
    assert_as_if_alone(later, answers)


def test_a_full_pool_delays_requests_and_fails_none(tiny_checkpoint, assert_as_if_alone):
    settings = {"sampling": Sampling(temperature=2), "max_tokens": 60}
    requests = [request(f"{index}", seed=index, **settings) for index in range(4)]
    with load(tiny_checkpoint, context=100, kv_tokens=128) as crowded:
        answers = run(crowded, *requests)
    assert [answer.end.completion_tokens for answer in answers] == [60] * 4
    assert_as_if_alone(requests, answers)


def test_a_cancelled_request_frees_its_place_at_once(tiny_checkpoint):
    running, queued, last = (request(text, max_tokens=100) for text in "abc")
    with load(tiny_checkpoint, parallel=1) as engine:
        for each in (running, queued, last):
            engine.submit(engine.prepare(each))
        engine.step()
        assert (engine.occupancy().running, engine.occupancy().waiting) == (1, 2)
        engine.cancel(running.id)
        engine.cancel(queued.id)
        assert {event.request_id for _ in range(3) for event in engine.step()} == {last.id}


def test_a_preempted_answer_goes_on_unchanged(tiny_checkpoint, assert_as_if_alone):
    settings = {"sampling": Sampling(temperature=2), "max_tokens": 30, "end_user": "flood"}
    flood = [request(f"{index}", seed=index, **settings) for index in range(2)]
    with load(tiny_checkpoint, parallel=2) as engine:
        other, step, waiting = request("Hi", end_user="other"), engine.step, []

        def step_with_a_newcomer():
            if len(waiting) == 5:
                engine.submit(engine.prepare(other))
            events = step()
            waiting.append(engine.occupancy().waiting)
            assert len(waiting) != 6 or other.id in {event.request_id for event in events}
            return events

        with patch.object(engine, "step", step_with_a_newcomer):
            answers = run(engine, *flood)
    assert waiting[4:7] == [0, 1, 1]
    assert_as_if_alone(flood, answers)
