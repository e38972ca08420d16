"""Each shortcut saves passes on real llama.cpp, and leaves the answer alone."""

from unittest.mock import patch

import pytest

from gateway.engines.llamacpp.context import LlamaContext
from gateway.neutral.requests import AnswerFormat
from gateway.runtime.drafts.budget import StepCosts
from gateway.sampling.settings import Sampling
from tests.support.engine import load, request, run

STORY = "The quick brown fox jumps over the lazy dog. " * 10
RECORD = {
    "type": "object",
    "properties": {"the weather in the city": {"enum": ["quick brown fox", "lazy dog"]}},
    "required": ["the weather in the city"],
    "additionalProperties": False,
}
SCHEMA = {"answer_format": AnswerFormat(RECORD), "ignore_eos": False, "max_tokens": 100}


@pytest.fixture
def answer(tiny_checkpoint):
    def on_a_new_engine(asked, **settings):
        costs = StepCosts([1, 16], [1, 2])  # not this machine's, so that drafts always pay
        with patch("gateway.engines.llamacpp.generator.step_costs", return_value=costs):
            engine = load(tiny_checkpoint, **settings)
        spy = patch.object(LlamaContext, "forward", autospec=True, side_effect=LlamaContext.forward)
        with engine as adapter, spy as forward:
            (result,) = run(adapter, asked)
        result.passes = forward.call_count
        return result

    return on_a_new_engine


@pytest.mark.parametrize("top_logprobs", [None, 2])
def test_forced_tokens_are_fed_in_one_pass(answer, top_logprobs):
    asked = request("Hello", top_logprobs=top_logprobs, **SCHEMA)
    fast, slow = answer(asked), answer(asked, forced_tokens=False, drafts=False)
    assert fast.text == slow.text
    assert fast.passes <= 6 < slow.passes
    assert fast.end.completion_tokens == slow.end.completion_tokens
    assert fast.logprobs == pytest.approx(slow.logprobs, abs=0.1)


def test_limits_and_stop_strings_hold_inside_forced_text(answer):
    asked = SCHEMA | {"top_logprobs": None}
    assert answer(request("Hello", **asked, stop=["in the"])).text == '{"the weather '
    cut = answer(request("Hello", **asked | {"max_tokens": 3}))
    assert cut.end.completion_tokens == 3
    assert '{"the weather in'.startswith(cut.text)


@pytest.mark.parametrize(
    "sampling", [Sampling(temperature=0), Sampling(sampling_threshold=0.01, frequency_penalty=1)]
)
def test_drafts_change_no_draw(answer, tiny_tokenizer, sampling):
    # Whole words alone, so that the answer's text tokenizes back to nearly the same tokens.
    words = dict.fromkeys(set(tiny_tokenizer.encode(" " + STORY.replace(".", "").strip())), 30)
    fields = {"sampling": sampling, "seed": 3, "max_tokens": 60, "logit_bias": words}
    slow = answer(request("Hello", **fields), drafts=False)
    edited = slow.text[:150] + " not this" + slow.text[150:]
    fast = answer(request("Hello", prediction=edited, **fields))
    assert fast.text == slow.text
    assert fast.logprobs == pytest.approx(slow.logprobs, abs=0.1)
    assert fast.end.accepted_draft_tokens == slow.passes - fast.passes > 20
    assert fast.end.rejected_draft_tokens > 0
    assert slow.end.accepted_draft_tokens == slow.end.rejected_draft_tokens == 0


def test_choices_share_one_prefill(tiny_checkpoint):
    with load(tiny_checkpoint) as engine:
        (result,) = run(engine, request(STORY, choices=4, max_tokens=1))
        assert engine.occupancy().kv_cached <= result.end.prompt_tokens + 4


@pytest.mark.parametrize("other", [{"cache_salt": "other"}, {"caller": "other"}])
def test_salts_and_callers_share_nothing(tiny_checkpoint, other):
    with load(tiny_checkpoint) as engine:
        requests = [request(STORY), request(STORY, **other), request(STORY, **other)]
        cached = [run(engine, each)[0].end.cached_tokens for each in requests]
    assert cached[0] == cached[1] == 0 < cached[2]


def test_the_cache_can_be_switched_off_and_quantised(tiny_checkpoint, answer):
    with load(tiny_checkpoint, prefix_cache=False, kv_type="q8_0") as engine:
        results = [run(engine, request(STORY, max_tokens=1))[0] for _ in range(2)]
    assert results[1].end.cached_tokens == 0
    exact = answer(request(STORY, max_tokens=1))
    assert results[1].logprobs == pytest.approx(exact.logprobs, abs=0.2)
