"""One end user's flood and another's request, through real llama.cpp. Nothing is timed."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from unittest.mock import patch

import PIL.Image
import psutil
import pytest

from gateway import ClassifyRequest, Message, ModelEntry
from gateway.engines.classifier.adapter import ClassifierAdapter
from gateway.engines.classifier.learning.rulings import Rulings
from gateway.engines.llamacpp.vision.encoder import Vision
from gateway.neutral.requests import Image
from tests.support.engine import load, request, run
from tests.support.images import image_file, image_part
from tests.support.server import error_of, events, serve, user, wait_until


@pytest.fixture(scope="module")
def shared(tmp_path_factory, tiny_gguf, tiny_hybrid):
    models = [
        {"id": "tiny", "source": tiny_gguf, "threads": 1},
        {"id": "eyes", "threads": 1, "context": 1024, "image_max_tokens": 16, **tiny_hybrid},
        {"id": "ads", "engine": "classifier", "source": "builtin:ads"},
    ]
    with serve(tmp_path_factory.mktemp("floods"), models, moderation={"model": "ads"}) as server:
        yield server


@pytest.mark.parametrize(("flooder", "other"), [("flood", "other"), (None, None)])
def test_eight_endless_choices_do_not_stop_a_greeting(shared, flooder, other):
    with shared.open_stream(n=8, ignore_eos=True, user=flooder):
        wait_until(lambda: shared.occupancy("tiny") == [(8, 0)])
        shared.chat(max_tokens=2, user=other)
        wait_until(lambda: shared.occupancy("tiny") == [(8, 0)])  # all go on, so none had ended
    wait_until(lambda: shared.occupancy("tiny") == [(0, 0)])


@contextmanager
def gated(owner, method, holds):
    """Calls that `holds` picks wait inside the method until the block ends."""
    real, entered, opened = getattr(owner, method), threading.Event(), threading.Event()

    def gate(self, first, *rest):
        if holds(first):
            entered.set()
            assert opened.wait(60)
        return real(self, first, *rest)

    with patch.object(owner, method, gate):
        try:
            yield entered
        finally:
            opened.set()


def test_huge_moderations_are_refused_past_a_share_and_a_chat_is_not(shared):
    flood = {"input": ["a".ljust(20_000)] * 128, "user": "flood"}
    shared.chat(max_tokens=1)
    classifier = psutil.Process(shared.sessions("ads")[0]["pid"])
    with ThreadPoolExecutor(7) as pool:
        classifier.suspend()
        try:
            floods = [
                pool.submit(shared.http.post, "/v1/moderations", json=flood) for _ in range(6)
            ]
            wait_until(lambda: sum(each.done() for each in floods) == 3)
            other = pool.submit(shared.chat, max_tokens=1, user="other")
        finally:
            classifier.resume()
    assert other.result()["usage"]["completion_tokens"] == 1
    assert sorted(each.result().status_code for each in floods) == [200] * 3 + [429] * 3


def test_long_texts_that_are_being_scored_do_not_stop_anothers():
    def ask(name, text):
        return engine.prepare(ClassifyRequest(id=name, end_user=text[0], texts=[text * 5000]))

    entry = ModelEntry(id="ads", engine="classifier", source="builtin:ads")
    with (
        closing(ClassifierAdapter(entry, "cpu", lambda _: None)) as engine,
        gated(Rulings, "on", lambda text: text.startswith("f")) as entered,
    ):
        floods = [ask(str(number), "f ") for number in range(6)]
        assert entered.wait(60)
        engine.submit(ask("other", "o ").result(60))
        assert [event.request_id for event in engine.step()] == ["other"]
        assert not any(each.done() for each in floods)


def test_text_that_normalisation_expands_is_scored(shared):
    assert shared.http.post("/predict", json={"texts": ["\ufdfa" * 20_000] * 128}).is_success


def test_images_that_are_being_encoded_do_not_stop_anothers(tiny_hybrid):
    def about(shade, end_user):
        image = Image(0, image_file(PIL.Image.new("L", (64, 64), shade)), param=end_user)
        messages = [Message("user", "What is this?", images=[image])]
        return request(messages=messages, end_user=end_user, max_tokens=1)

    with (
        load(**tiny_hybrid) as engine,
        gated(Vision, "encode", lambda pending: pending.image.param == "flood") as entered,
    ):
        floods = [engine.prepare(about(shade, "flood")) for shade in range(6)]
        assert entered.wait(60)
        (answer,) = run(engine, about(99, "other"))
        assert answer.end.completion_tokens == 1
        assert not any(each.done() for each in floods)


def test_a_prompt_that_cannot_fit_is_refused_before_any_image_is_decoded(shared):
    damaged = image_part(image_file(PIL.Image.new("L", (3000, 3000)))[:200])
    error_of(shared.post(model="eyes", messages=user([damaged])), 400, code="invalid_image")
    long = user([damaged, {"type": "text", "text": "word " * 2000}])
    error_of(shared.post(model="eyes", messages=long), 400, code="context_length_exceeded")


def test_logprobs_that_would_be_held_whole_have_a_bound(shared):
    body = {"n": 128, "logprobs": True, "top_logprobs": 20}
    assert "Stream it" in error_of(shared.post(**body), 400, param="logprobs")
    assert len(shared.chat(**body, max_tokens=1)["choices"]) == 128


def test_a_queued_request_has_a_deadline_and_a_running_one_has_none(tmp_path, tiny_gguf):
    models = [{"id": "tiny", "source": tiny_gguf, "threads": 1, "parallel": 1}]
    with (
        serve(tmp_path, models, queue_seconds=0.5) as server,
        server.open_stream(n=64, ignore_eos=True) as stream,
    ):
        wait_until(lambda: server.occupancy("tiny") == [(1, 63)])
        response = server.post()
        error_of(response, 503, code="queue_timeout")
        assert response.headers["retry-after"]
        assert server.occupancy("tiny")[0][0] == 1
        assert "error" not in next(events(stream.iter_lines()))
