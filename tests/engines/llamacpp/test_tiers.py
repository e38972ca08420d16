"""The cache tiers and prefill ahead, on real llama.cpp, against a cold engine."""

import errno
import os
import shutil
import stat
import time
from itertools import cycle
from string import ascii_letters
from unittest.mock import patch

import PIL.Image
import pytest
from msgspec.structs import replace

from gateway import Message
from gateway.engines.llamacpp.context import LlamaContext
from gateway.engines.llamacpp.model import LlamaModel
from gateway.neutral.requests import Image
from tests.support.engine import ROUNDING, cold, load, request, run, uncached_logprobs
from tests.support.images import image_file

STORY = "The quick brown fox jumps over the lazy dog. " * 20
HISTORY = [STORY, "Yes.", "Why?"]
SMALL_POOL = {"parallel": 1, "context": 700, "kv_tokens": 700}


@pytest.fixture(params=["dense", "hybrid"])
def model(request, tiny_gguf, tiny_hybrid):
    # The kernels sum cells in the pool's order. In the int8 model that can flip a rounding.
    dense = {"source": tiny_gguf, "cpu_kernels": False}
    return tiny_hybrid if request.param == "hybrid" else dense


def push_out(engine):
    for index in range(5):
        run(engine, request(f"{index} " * 200))


def after_a_restart(model, folder, asked, **settings):
    with load(**model, disk=folder, **settings) as engine:
        return run(engine, asked)[0]


def files(folder):
    return sorted(folder.glob("*/*"))


@pytest.mark.parametrize(("memory", "restored"), [(10**8, True), (0, False)])
def test_a_conversation_that_left_the_pool_is_restored(model, memory, restored):
    asked = request(*HISTORY, "Because.", "And then?")
    with load(**model, **SMALL_POOL, memory=memory) as engine:
        (first,) = run(engine, request(*HISTORY))
        push_out(engine)
        (answer,) = run(engine, asked)
    assert (answer.end.cached_tokens > 0.9 * first.end.prompt_tokens) == restored
    assert answer.logprobs == cold(model, asked)


def test_an_image_is_restored_with_its_positions(tiny_hybrid, tmp_path):
    def about(colour, *more):
        image = Image(3, image_file(PIL.Image.new("RGB", (448, 384), colour)))
        later = request("", *more).messages[1:]
        return replace(request(), messages=[Message("user", "See this.", images=[image]), *later])

    first = after_a_restart(tiny_hybrid, tmp_path, about("red"))
    for colour in ("red", "blue"):
        asked = about(colour, "Yes.", "Why?")
        answer = after_a_restart(tiny_hybrid, tmp_path, asked)
        assert (answer.end.cached_tokens > 0.9 * first.end.prompt_tokens) == (colour == "red")
        assert answer.logprobs == cold(tiny_hybrid, asked)


def test_the_disk_outlives_a_restart_and_gets_only_what_is_new(model, tmp_path):
    folder = tmp_path / "prefixes"
    first = after_a_restart(model, folder, request(*HISTORY))
    before = {file: file.stat().st_ino for file in files(folder)}
    asked = request(*HISTORY, "Because.", "And then?")
    answer = after_a_restart(model, folder, asked)
    assert answer.end.cached_tokens > 0.9 * first.end.prompt_tokens
    assert answer.logprobs == cold(model, asked)
    assert before == {file: file.stat().st_ino for file in before}

    written = files(folder)
    after_a_restart(model, folder, request(*HISTORY, "Because.", "And then?"))
    assert files(folder) == written
    for path in (folder, *folder.rglob("*")):
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


@pytest.mark.parametrize(
    ("fields", "settings"),
    [({"caller": "other"}, {}), ({"cache_salt": "other"}, {}), ({}, {"kv_type": "q8_0"})],
)
def test_another_key_salt_or_kv_type_finds_nothing(tiny_gguf, tmp_path, fields, settings):
    model = {"source": tiny_gguf}
    after_a_restart(model, tmp_path, request(STORY))
    answer = after_a_restart(model, tmp_path, request(STORY, **fields), **settings)
    assert answer.end.cached_tokens == 0


def test_new_weights_find_nothing_even_among_the_old_ones_files(tiny_gguf, tmp_path):
    model, folder = {"source": shutil.copy(tiny_gguf, tmp_path)}, tmp_path / "prefixes"
    after_a_restart(model, folder, request(STORY))
    (old,) = folder.iterdir()
    shutil.copy(tiny_gguf, tmp_path)
    after_a_restart(model, folder, request("Hello"))
    (new,) = set(folder.iterdir()) - {old}
    shutil.copytree(old, new, dirs_exist_ok=True)
    assert after_a_restart(model, folder, request(STORY)).end.cached_tokens < 8


def test_weights_that_are_replaced_during_a_load_share_no_files(tiny_gguf, tmp_path):
    def load_then_replace(self, *arguments, **options):
        read(self, *arguments, **options)
        if not options.get("header_only"):
            os.replace(shutil.copy(tiny_gguf, tmp_path / "new"), model["source"])  # noqa: PTH105

    model, read = {"source": shutil.copy(tiny_gguf, tmp_path)}, LlamaModel.__init__
    with patch.object(LlamaModel, "__init__", load_then_replace):
        after_a_restart(model, tmp_path / "prefixes", request(STORY))
    assert after_a_restart(model, tmp_path / "prefixes", request(STORY)).end.cached_tokens == 0


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-10] ^= 64
    path.write_bytes(data)


def make_a_pipe(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize("damage", [flip_a_bit, make_a_pipe, lambda path: os.truncate(path, 900)])
def test_a_damaged_file_is_a_miss_and_is_replaced(model, tmp_path, damage):
    asked = request(*HISTORY)
    first = after_a_restart(model, tmp_path, asked)
    for path in files(tmp_path):
        damage(path)
    again = after_a_restart(model, tmp_path, asked)
    assert again.end.cached_tokens == 0
    assert again.logprobs == first.logprobs
    assert after_a_restart(model, tmp_path, asked).end.cached_tokens > 150


def test_data_that_llama_cpp_refuses_is_a_miss(model, tmp_path):
    asked, load_piece = request(*HISTORY), LlamaContext.load
    first = after_a_restart(model, tmp_path, asked)

    def cut_short(context, slot, piece, data):
        return load_piece(context, slot, piece, data[:-100] if piece.start else data)

    with patch.object(LlamaContext, "load", cut_short):
        again = after_a_restart(model, tmp_path, asked)
    assert again.logprobs == pytest.approx(first.logprobs, abs=ROUNDING)
    assert again.end.cached_tokens <= 128


def test_a_full_disk_costs_no_answer_and_leaves_no_file(tiny_gguf, tmp_path, caplog):
    full = OSError(errno.ENOSPC, "No space left on device")
    with patch("pathlib.Path.replace", side_effect=full):
        answer = after_a_restart({"source": tiny_gguf}, tmp_path, request(STORY))
    assert len(answer.logprobs) == 8
    assert files(tmp_path) == []
    assert caplog.text.count("No space left") == 1


def rest(engine, steps=10_000):
    while steps and (seconds := engine.work_while_idle()) is not None:
        time.sleep(seconds)
        steps -= not seconds


def two_turns(model, between, **settings):
    """The tokens that the second computes. Its answer is checked against a cold engine's."""
    with load(**model, **settings) as engine:
        # A random model's tokens are not those that its text is cut into, as if it was rewritten.
        plain = {"template_arguments": {"enable_thinking": False}}
        (first,) = run(engine, request(STORY, max_tokens=80, **plain))
        between(engine)
        asked = request(STORY, first.text, "Why?", **plain)
        (answer,) = run(engine, asked)
    assert answer.logprobs == cold(model, asked)
    return answer.end.prompt_tokens - answer.end.cached_tokens


def test_a_pause_is_used_to_prefill_the_next_turn(model):
    assert two_turns(model, rest) < 35
    assert two_turns(model, rest, prefill_ahead=False) > 70


def test_a_request_takes_over_from_prefill_ahead_which_then_goes_on(model):
    def interrupt(engine):
        rest(engine, steps=2)
        assert engine.occupancy().kv_in_use
        assert not engine.occupancy().running
        other = request("Hello", max_tokens=1)
        engine.submit(engine.prepare(other))
        assert not engine.occupancy().kv_in_use
        while not engine.step():
            pass
        rest(engine)

    assert two_turns(model, interrupt) < 35


def test_a_pause_is_used_to_prefill_what_the_next_cut_keeps(model):
    def computed_after_cuts(**settings):
        turns, counts, dropped = [], [], 0
        questions = cycle(ascii_letters)  # a longer one could itself cause a cut, unforeseen
        with load(**model, context=512, **settings) as engine:
            while len(counts) < 2:
                turns.append(next(questions))
                asked = request(*turns, truncation="auto", max_tokens=40)
                cut = engine.count_truncated_messages(engine.prepare(asked))
                (answer,) = run(engine, asked)
                if cut > dropped:
                    counts.append(answer.end.prompt_tokens - answer.end.cached_tokens)
                    expected = uncached_logprobs(model | {"context": 512}, asked)
                    # The first alone: within 40 tokens, rounding can break a tie the other way.
                    assert answer.logprobs[0] == pytest.approx(expected[0], abs=0.05)
                turns.append(answer.text)
                dropped = cut
                rest(engine)
        return counts

    assert max(computed_after_cuts()) < 35
    assert min(computed_after_cuts(prefill_ahead=False)) > 100
