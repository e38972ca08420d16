"""Saved recurrent states and images, on real llama.cpp, against a cold engine."""

from unittest.mock import patch

import PIL.Image
import pytest
from msgspec.structs import replace

from gateway import Message
from gateway.engines.llamacpp.context import LlamaContext
from gateway.engines.llamacpp.vision.encoder import Vision
from gateway.neutral.requests import Image
from tests.support.engine import cold, load, request, run
from tests.support.images import image_file

STORY = "The quick brown fox jumps over the lazy dog. " * 20


@pytest.fixture
def engine(tiny_hybrid):
    with load(**tiny_hybrid) as adapter:
        yield adapter


def about(colour, question, size=(320, 256)):
    image = Image(0, image_file(PIL.Image.new("RGB", size, colour)))
    return replace(request(), messages=[Message("user", question, images=[image])])


def test_a_repeat_an_edit_and_a_next_turn_go_on_from_saved_states(engine, tiny_hybrid):
    history = [STORY, "Yes."]
    (first,) = run(engine, request(*history, "Why?"))
    for turns in (["Why?"], ["Where?"], ["Why?", "Because.", "And then?"]):
        asked = request(*history, *turns)
        (answer,) = run(engine, asked)
        assert answer.end.cached_tokens > 0.85 * first.end.prompt_tokens
        assert answer.logprobs == cold(tiny_hybrid, asked)


def test_the_comparison_would_notice_a_wrong_state(engine, tiny_hybrid):
    run(engine, request(STORY, "Yes.", "Why?"))
    asked, load_piece = request(STORY, "Yes.", "Where?"), LlamaContext.load

    def careless(context, slot, piece, data):
        return load_piece(context, slot, piece, memoryview(bytes(data[:-4000]) + bytes(4000)))

    with patch.object(LlamaContext, "load", careless):
        assert run(engine, asked)[0].logprobs != cold(tiny_hybrid, asked)


def test_requests_are_batched_and_share_one_prefill(engine, tiny_hybrid):
    requests = [request(STORY + f"Question {index}?") for index in range(4)]
    answers = run(engine, *requests)
    assert [answer.end.cached_tokens > 150 for answer in answers] == [False, True, True, True]
    assert [answer.logprobs for answer in answers] == [cold(tiny_hybrid, each) for each in requests]


def test_images_are_cached_by_their_content(engine, tiny_hybrid):
    requests = [about("red", "What?"), about("red", "Why?"), about("blue", "What?")]
    with patch.object(Vision, "_encode", autospec=True, side_effect=Vision._encode) as spy:
        answers = [run(engine, each)[0] for each in requests]
    assert spy.call_count == 2
    assert answers[2].logprobs != cold(tiny_hybrid, requests[0])
    assert [answer.logprobs for answer in answers] == [cold(tiny_hybrid, each) for each in requests]


def test_an_image_goes_in_slices_beside_a_stream(engine, tiny_hybrid):
    stream, picture = request("Hello", max_tokens=30), about("green", "What?", (640, 512))
    engine.submit(engine.prepare(stream))
    while not engine.step():
        pass
    forward = LlamaContext.forward
    with patch.object(LlamaContext, "forward", autospec=True, side_effect=forward) as spy:
        (answer,) = run(engine, picture)
    assert all(len(call.args[1]) == 2 for call in spy.call_args_list)
    assert spy.call_count >= 8 + 320 // 64
    assert answer.logprobs == cold(tiny_hybrid, picture)


@pytest.mark.parametrize("other", [{"cache_salt": "other"}, {"caller": "other"}])
def test_salts_and_callers_share_no_image(engine, other):
    with patch.object(Vision, "_encode", autospec=True, side_effect=Vision._encode) as spy:
        run(engine, about("red", "What?"))
        run(engine, replace(about("red", "What?"), **other))
    assert spy.call_count == 2
