"""A draft model, and drafts on a hybrid, on real llama.cpp: they save passes and change no draw."""

import random
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import gguf
import numpy as np
import PIL.Image
import pytest
from msgspec.structs import replace

from gateway import GatewayError, Message, ModelEntry
from gateway.engines.llamacpp.adapter import LlamaCppAdapter
from gateway.engines.llamacpp.context import ContextSize, LlamaContext
from gateway.engines.llamacpp.draft_model import DraftModel
from gateway.engines.llamacpp.model import LlamaModel
from gateway.neutral.requests import AnswerFormat, Image
from gateway.runtime.drafts.budget import Guesses, StepCosts
from gateway.runtime.drafts.ngrams import Drafter
from gateway.runtime.runner import Rewind, Span
from gateway.sampling.settings import Sampling
from gateway.weights.prepare import prepare_gguf
from tests.support import tiny
from tests.support.engine import load, request, run
from tests.support.gguf_models import make_bert
from tests.support.images import image_file

SIZES = [1, 2, 4, 8, 16, 32, 128]
# Not this machine's. Here drafts nearly always pay; and on a CPU, where a failed one is dear.
EAGER = StepCosts(SIZES, [1 + size / 100 for size in SIZES]), StepCosts([1, 128], [0.001, 0.002])
CPU = (
    StepCosts(SIZES, [0.135, 0.154, 0.189, 0.305, 0.55, 1.05, 4.0]),
    StepCosts(SIZES, [0.014, 0.032, 0.037, 0.05, 0.078, 0.13, 0.51]),
)
WARM = Sampling(temperature=1, top_k=40, frequency_penalty=0.5, repetition_penalty=1.2)
ROUNDING = {"dense": 0.1, "hybrid": 0.01}


def text(length, seed=0):
    """About a token a character, and with no repeats for n-grams to find."""
    return "".join(random.Random(seed).choices("BCDFGHJKLMNQRVWXZ0789#$%&*+;<=>?@^~", k=length))


def warm(*turns, **fields):
    return request(*turns, **{"sampling": WARM, "seed": 1, "max_tokens": 40} | fields)


class Watched:
    """An engine whose passes are counted, in the order of both models together."""

    def __init__(self, adapter, log):
        self.adapter, self.log = adapter, log

    def run(self, *requests):
        self.log.clear()
        return run(self.adapter, *requests)

    def passes(self, of):
        return [spans for model, spans in self.log if model == of]

    def sizes(self, of):
        return [sum(len(span.tokens) for span in spans) for spans in self.passes(of)]


@contextmanager
def watched(source, costs=EAGER, **settings):
    log, forward = [], LlamaContext.forward
    with (
        patch("gateway.engines.llamacpp.generator.step_costs", return_value=costs[0]),
        patch("gateway.engines.llamacpp.draft_model.step_costs", return_value=costs[1]),
        patch("gateway.runtime.drafts.speculator.perf_counter", return_value=0),
        patch("gateway.runtime.drafts.model.perf_counter", return_value=0),
        load(source, **settings) as adapter,
    ):

        def logged(context, spans):
            log.append(("real" if context is adapter._runner._context else "draft", spans))
            return forward(context, spans)

        with patch.object(LlamaContext, "forward", logged):
            yield Watched(adapter, log)


@pytest.fixture(scope="module")
def sources(tiny_gguf, tiny_hybrid):
    return {"dense": str(tiny_gguf), "hybrid": tiny_hybrid["source"]}


@pytest.fixture
def assert_unchanged(sources):
    def check(kind, requests, answers, **settings):
        with load(sources[kind], drafts=False, prefix_cache=False, **settings) as plain:
            for asked, answer in zip(requests, answers, strict=True):
                (expected,) = run(plain, asked)
                assert answer.text == expected.text
                assert answer.logprobs == pytest.approx(expected.logprobs, abs=ROUNDING[kind])

    return check


@contextmanager
def spoilt(every):
    """The draft model's logits are nonsense in one row of so many."""
    noise, resized = np.random.default_rng(0), DraftModel._resized

    def spoil(model, row):
        row = resized(model, row)
        return row if noise.integers(every) else 9 * noise.standard_normal(len(row), np.float32)

    with patch.object(DraftModel, "_resized", spoil):
        yield


@pytest.mark.parametrize("kind", ["dense", "hybrid"])
def test_a_model_that_drafts_for_itself_draws_with_the_same_noise(sources, assert_unchanged, kind):
    asked = warm("Hello")
    with watched(sources[kind], draft_model=sources[kind]) as engine:
        (answer,) = engine.run(asked)
        assert len(engine.passes("real")) <= 14
    assert answer.end.accepted_draft_tokens >= 28
    assert_unchanged(kind, [asked], [answer])


@pytest.mark.parametrize("kind", ["dense", "hybrid"])
def test_wrong_guesses_of_many_streams_are_taken_back(sources, assert_unchanged, kind):
    requests = [warm(text(9 * n, n), seed=n, max_tokens=20 + 5 * n) for n in range(1, 5)]
    with spoilt(every=4), watched(sources[kind], draft_model=sources[kind]) as engine:
        answers = engine.run(*requests)
        assert max(map(len, engine.passes("draft"))) == 4
    # The draft model recovers from its own wrong guesses too, or few would be right.
    assert all(each.end.accepted_draft_tokens > each.end.completion_tokens / 2 for each in answers)
    assert all(each.end.rejected_draft_tokens for each in answers)
    assert_unchanged(kind, requests, answers)


def test_a_hybrid_keeps_its_logits_while_requests_come_and_go(sources, assert_unchanged):
    """Prompts beside drafts split a batch, and slots are reused and shared after a rewind."""
    shared = text(40)
    requests = [
        warm(shared, "Yes.", text(1 + 7 * n % 30, n), seed=n, max_tokens=4 + 5 * n % 17)
        for n in range(12)
    ]
    edit = patch.object(LlamaContext, "edit", autospec=True, side_effect=LlamaContext.edit)
    settings = {"draft_model": sources["dense"], "parallel": 4}
    with edit as spy, watched(sources["hybrid"], **settings) as engine:
        answers = engine.run(*requests)
        real = engine.adapter._runner._context
    assert sum(c.args[0] is real and isinstance(c.args[1], Rewind) for c in spy.mock_calls) > 20
    assert_unchanged("hybrid", requests, answers)


@pytest.mark.parametrize("beside", [3, 30])
def test_llama_cpp_rewinds_a_hybrid_only_after_equal_spans(sources, beside):
    """The reason for `max_uniform_draft`. If a new llama.cpp passes both cases, that can go."""

    def after(draft, others):
        sizes = {"cells": 256, "slots": 3, "batch_tokens": 128, "outputs": 8}
        with closing(LlamaContext(model, ContextSize(**sizes, rewind_depth=2), 1)) as context:
            context.forward([Span(slot, [slot + 1] * 3, 1) for slot in range(3)])
            guessing = Span(1, [7, *draft], 1)
            context.forward([Span(0, [5] * others, 1), guessing, Span(2, [6] * others, 1)])
            context.edit(Rewind(1, 4))
            return context.forward([Span(1, [9], 1)])[0][0].copy()

    with closing(LlamaModel(Path(sources["hybrid"]), [], None, lambda _: None)) as model:
        error = abs(after([8, 8], beside) - after([], 1)).max()
    assert (error < ROUNDING["hybrid"]) == (beside == 3)


def test_a_hybrid_gets_drafts_from_n_grams(sources, assert_unchanged, tiny_tokenizer):
    words = dict.fromkeys(tiny_tokenizer.encode(" quick brown fox jumps over the lazy dog"), 30)
    asked = warm("Hello", logit_bias=words, template_arguments={"enable_thinking": False})
    with load(sources["hybrid"], drafts=False) as plain:
        (slow,) = run(plain, asked)
    with watched(sources["hybrid"]) as engine:
        (fast,) = engine.run(replace(asked, prediction=slow.text[:90] + " no" + slow.text[90:]))
    assert fast.end.accepted_draft_tokens > 15
    assert fast.end.rejected_draft_tokens > 0
    assert_unchanged("hybrid", [asked], [fast])


def test_a_grammar_holds_the_draft_model_too(sources, assert_unchanged):
    item = {"type": "object", "properties": {"city": {"type": "string", "maxLength": 12}}}
    item |= {"required": ["city"], "additionalProperties": False}
    schema = {"type": "array", "items": item, "minItems": 4, "maxItems": 4}
    fields = {"answer_format": AnswerFormat(schema), "ignore_eos": False, "max_tokens": 200}
    requests = [warm("Hello", top_logprobs=count, **fields) for count in (None, 2)]
    no_n_grams = patch.object(Drafter, "guess", return_value=Guesses())
    with no_n_grams, watched(sources["dense"], draft_model=sources["dense"]) as engine:
        answers = engine.run(*requests)
    assert answers[0].end.accepted_draft_tokens > 2 * answers[0].end.rejected_draft_tokens + 10
    assert_unchanged("dense", requests, answers)


def test_the_draft_model_skips_images(sources, tiny_hybrid, assert_unchanged):
    image = Image(0, image_file(PIL.Image.new("RGB", (320, 256), "red")))
    asked = replace(warm(), messages=[Message("user", "What?", images=[image])])
    with watched(**tiny_hybrid, draft_model=sources["hybrid"]) as engine:
        (answer,) = engine.run(asked)
    assert answer.end.accepted_draft_tokens > 0
    assert_unchanged("hybrid", [asked], [answer], mmproj=tiny_hybrid["mmproj"])


@pytest.mark.parametrize("kind", ["dense", "hybrid"])
def test_it_reads_only_what_is_new_to_a_namespace(sources, kind):
    def first_reading(*turns, **fields):
        engine.run(warm(*turns, max_tokens=8, **fields))
        return sum(engine.sizes("draft"))

    with watched(sources[kind], draft_model=sources[kind]) as engine:
        assert first_reading(text(200)) > 200
        assert 0 < first_reading(text(200), "Yes.", "Why?") < 70
        assert first_reading(text(200), cache_salt="other") > 200
        assert first_reading(text(200), caller="other") > 200
        assert 200 < first_reading(text(2500)) < 400, "only the end of a long text"
        assert 0 < first_reading(text(2500), "Yes.", "Why?") < 70


def test_a_small_pool_and_a_long_answer_leave_the_draws_alone(sources, assert_unchanged):
    requests = [warm(text(60, n), seed=n, max_tokens=30) for n in range(5)]
    settings = {"draft_model": sources["hybrid"], "context": 150, "kv_tokens": 200}
    with spoilt(every=5), watched(sources["hybrid"], **settings) as engine:
        answers = engine.run(*requests)
    assert sum(answer.end.accepted_draft_tokens for answer in answers) > 30
    assert_unchanged("hybrid", requests, answers)


def test_an_answer_may_outgrow_the_window(sources):
    with (
        patch.multiple("gateway.engines.llamacpp.draft_model", WINDOW=64, LEAST_WINDOW=64),
        watched(sources["dense"], draft_model=sources["dense"]) as engine,
    ):
        (answer,) = engine.run(warm("Hello", max_tokens=200))
        assert engine.adapter._runner._loop._speculator._model._cache._pool.pinned <= 64
        assert any(model == "draft" for model, _ in engine.log[-4:])
    assert answer.end.completion_tokens == 200


def seconds(engine):
    """What the last run would have taken on that CPU."""
    return sum(map(CPU[0].of, engine.sizes("real"))) + sum(map(CPU[1].of, engine.sizes("draft")))


@pytest.mark.parametrize(("every", "least"), [(1, 0.97), (5, 1.2)])
def test_a_bad_draft_model_costs_little_and_a_good_one_gains(sources, every, least):
    def total(**settings):
        taken = 0
        with spoilt(every), watched(sources["dense"], CPU, **settings) as engine:
            for seed in range(2):
                engine.run(warm(text(20, seed), seed=seed, max_tokens=100, top_logprobs=None))
                taken += seconds(engine)
        return taken

    assert total(drafts=False) / total(draft_model=sources["dense"]) > least


def test_catching_up_takes_no_longer_than_a_step_and_only_where_it_pays(sources):
    with watched(sources["dense"], CPU, draft_model=sources["dense"]) as engine:
        engine.run(warm("Hello", max_tokens=100))
        engine.run(warm(text(300), max_tokens=8))
        assert engine.passes("draft") == []
        engine.run(warm(text(300), max_tokens=100))
        assert sum(engine.sizes("draft")) > 300
        assert CPU[1].of(max(engine.sizes("draft"))) <= CPU[0].of(1)
        assert [model for model, _ in engine.log[:10]] == ["real", "draft"] * 5
        engine.run(*(warm(text(5, n), max_tokens=30) for n in range(8)))
        assert len(engine.passes("draft")) < 5, "eight streams leave a CPU nothing to spare"


@pytest.mark.parametrize("size", [456, 512])
def test_a_checkpoint_with_other_padding_is_imported_and_counted(
    sources, tmp_path, assert_unchanged, size
):
    small = str(tiny.make_checkpoint(tmp_path, vocab_size=size, num_hidden_layers=1))
    entry = ModelEntry(id="a", source=sources["dense"], draft_model=small)
    assert not LlamaCppAdapter.is_pulled(entry)
    LlamaCppAdapter.pull(entry, lambda _: None)
    assert LlamaCppAdapter.is_pulled(entry)

    def memory(**changes):
        return LlamaCppAdapter.describe(entry.model_copy(update=changes), lambda _: None).memory

    weights = prepare_gguf(entry.draft, lambda _: None).stat().st_size
    assert memory() - weights > memory(draft_model=None) > memory(drafts=False)
    assert memory(drafts=False) == memory(drafts=False, draft_model=None)
    asked = warm("Hello", sampling=Sampling(temperature=2), logit_bias={470: 4})  # noise decides
    with watched(sources["dense"], draft_model=small) as engine:
        (answer,) = engine.run(asked)
    assert answer.end.accepted_draft_tokens > 5
    assert_unchanged("dense", [asked], [answer])


def test_a_model_that_does_not_suit_is_refused_at_load(sources, tmp_path):
    def refused(cause, draft, source=sources["dense"], **settings):
        with pytest.raises(GatewayError, match=f"draft_model .* is refused: .*{cause}"):
            load(source, draft_model=str(draft), **settings)

    def changed(name, field, index, value):
        path = tmp_path / name
        path.write_bytes(tmp_path.joinpath(sources["dense"]).read_bytes())
        found = gguf.GGUFReader(path, "r+").fields[field]
        found.parts[found.data[index]][:] = value
        return path

    # The first tokens are single characters.
    refused("token 0 is '\\\\x01', not '!'", changed("a", "tokenizer.ggml.tokens", 0, 1))
    refused("trained on 100 tokens", changed("b", "qwen3.context_length", 0, 100))
    refused("1,000 tokens, .* has 480", tiny.make_checkpoint(tmp_path / "c", vocab_size=1000))
    refused("generates no text", make_bert(tmp_path / "d", ["word"])[0])
    refused("recurrent state", sources["hybrid"])
    refused("embedding model", sources["dense"], pooling="mean")


def test_a_hybrid_s_snapshots_are_counted_and_kept_affordable(sources):
    def memory(**settings):
        entry = ModelEntry(id="a", source=sources["hybrid"], **settings)
        return LlamaCppAdapter.describe(entry, lambda _: None).memory

    one_for_each_slot = 17 * 4 * 32 * 64
    assert memory() - memory(drafts=False) >= 7 * one_for_each_slot
    with patch.multiple("gateway.engines.llamacpp.description", SNAPSHOT_FLOOR=0, SNAPSHOT_SHARE=0):
        assert memory() - memory(drafts=False) < one_for_each_slot
        with watched(sources["hybrid"], draft_model=sources["hybrid"]) as engine:
            (answer,) = engine.run(warm("Hello"))
    assert 15 <= answer.end.accepted_draft_tokens <= 20, "a draft model is worth one guess a step"
