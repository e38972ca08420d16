"""Every way to reuse a sliding window's cells, on real llama.cpp, far beyond the window."""

import random
from contextlib import closing
from unittest.mock import patch

import llama_cpp
import numpy as np
import pytest

from gateway.engines.llamacpp.context import ContextSize, LlamaContext
from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.window import SlidingWindow
from gateway.runtime.kv.tier import Block, Piece
from gateway.runtime.runner import Rewind, Share, Span, Truncate
from tests.engines.llamacpp.test_drafts import spoilt, watched
from tests.support.engine import cold, load, request, run
from tests.support.gguf_models import make_windowed

STORY = "The quick brown fox jumps over the lazy dog. " * 20
SLOTS, LONGEST = 3, 200
ROUNDING = 0.02


@pytest.fixture(scope="module")
def source(tmp_path_factory, tiny_gguf):
    return make_windowed(tmp_path_factory.mktemp("window") / "gemma3.gguf", tiny_gguf)


def worst_error(source, seed):
    """Of random edits to a nearly full pool, against one pass over each slot's tokens."""
    draw, worst = random.Random(seed), 0
    size = ContextSize(SLOTS * LONGEST, SLOTS, batch_tokens=LONGEST, outputs=1)
    with (
        closing(LlamaModel(source, [], None, lambda _: None)) as model,
        closing(LlamaContext(model, size, threads=1)) as context,
        closing(LlamaContext(model, size, threads=1)) as fresh,
    ):
        held = [[] for _ in range(SLOTS)]
        for _ in range(60):
            slot, other = draw.sample(range(SLOTS), 2)
            action = draw.choice(["grow", "grow", "rewind", "share", "restore"])
            if action in ("share", "restore"):
                context.edit(Truncate(slot, 0))
                held[slot] = held[other][: draw.randint(0, len(held[other]))]
            if action == "share":
                context.edit(Share(other, slot, len(held[slot])))
            for start in range(0, len(held[slot]), 128) if action == "restore" else []:
                block = Block("", start=start, tokens=held[other][start : start + 128])
                piece = Piece(block, start, min(block.end, len(held[slot])))
                assert context.load(slot, piece, context.save(other, block))
            if action == "rewind" or len(held[slot]) > LONGEST - 60:
                del held[slot][draw.randint(0, min(len(held[slot]), LONGEST - 60)) :]
                context.edit(Rewind(slot, len(held[slot])))

            tokens = draw.choices(range(400), k=draw.choice([1, 3, 24, 60, 60]))
            held[slot] = held[slot] + tokens
            ((row,),) = context.forward([Span(slot, tokens, outputs=1)])
            ((expected,),) = fresh.forward([Span(0, held[slot], outputs=1)])
            worst = max(worst, np.abs(row - expected).max())
            fresh.edit(Truncate(0, 0))

        for slot in range(SLOTS):
            context.edit(Truncate(slot, 0))
        assert {llama_cpp.llama_memory_seq_pos_max(context._memory, n) for n in range(256)} == {-1}
    return worst


@pytest.mark.parametrize("seed", range(3))
def test_no_edit_moves_the_logits(source, seed):
    assert worst_error(source, seed) < ROUNDING


def test_without_twins_the_logits_would_be_wrong_with_no_error(source):
    with patch.object(SlidingWindow, "keep"):
        assert worst_error(source, 0) > 10 * ROUNDING


def test_an_early_edit_is_shared_in_the_pool(source):
    asked = request(STORY[:400] + "Why?")
    with load(source, memory=0) as engine:
        run(engine, request(STORY * 2))
        run(engine, request("1 2 3 " * 100))
        (answer,) = run(engine, asked)
    assert answer.end.cached_tokens > 80
    assert answer.logprobs == cold({"source": source}, asked, ROUNDING)


def test_a_conversation_comes_back_from_memory_and_from_disk(source, tmp_path):
    asked = request(STORY[:700] + "Why?")
    with load(source, parallel=1, context=700, kv_tokens=700, disk=tmp_path) as engine:
        run(engine, request(STORY))
        for index in range(4):
            run(engine, request(f"{index} " * 200))
        answers = run(engine, asked)
    with load(source, memory=0, disk=tmp_path) as engine:
        answers += run(engine, asked)
    for answer in answers:
        assert answer.end.cached_tokens > 140
        assert answer.logprobs == cold({"source": source}, asked, ROUNDING)


def test_preempted_answers_and_a_draft_model_change_nothing(source):
    requests = [request(f"{index} {STORY[:300]}", max_tokens=90) for index in range(3)]
    with (
        watched(source, context=360, kv_tokens=360, draft_model=str(source)) as engine,
        spoilt(every=3),
        patch.object(LlamaContext, "load", autospec=True, side_effect=LlamaContext.load) as loads,
    ):
        answers = engine.run(*requests)
    assert loads.called
    assert any(span.outputs > 2 for spans in engine.passes("real") for span in spans)
    assert [answer.logprobs for answer in answers] == [
        cold({"source": source}, each, ROUNDING) for each in requests
    ]


def test_the_most_parallel_entry_loads(source):
    with load(source, parallel=128, drafts=False) as engine:
        answers = run(engine, request(STORY[:200], choices=128, max_tokens=1))
    assert answers[0].logprobs == pytest.approx([answers[0].logprobs[0]] * 128, abs=ROUNDING)
