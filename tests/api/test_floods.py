"""One end user's flood and another's request, through real llama.cpp. Nothing is timed."""

from concurrent.futures import ThreadPoolExecutor

import PIL.Image
import pytest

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


def test_huge_moderations_are_refused_past_a_share_and_do_not_stop_a_chat(shared):
    def flood(number):
        texts = [" ".join(f"{number} {text} {n} word" for n in range(1250)) for text in range(128)]
        return shared.http.post("/v1/moderations", json={"input": texts, "user": "flood"})

    shared.chat(max_tokens=1)
    with ThreadPoolExecutor(6) as pool:
        floods = [pool.submit(flood, number) for number in range(6)]
        wait_until(lambda: any(each.done() for each in floods))
        shared.chat(max_tokens=1, user="other")
        assert not all(each.done() for each in floods)
    assert {each.result().status_code for each in floods} == {200, 429}


def test_text_that_normalisation_expands_is_scored(shared):
    assert shared.http.post("/predict", json={"texts": ["\ufdfa" * 20_000] * 128}).is_success


def pictures(count, side):
    files = (image_file(PIL.Image.new("L", (side, side), shade)) for shade in range(count))
    return user(list(map(image_part, files)))


def test_huge_images_do_not_stop_a_small_one(shared):
    huge, small = pictures(16, 3000), pictures(1, 64)
    shared.chat(model="eyes", max_tokens=1)
    with ThreadPoolExecutor() as pool:
        flood = pool.submit(shared.chat, model="eyes", messages=huge, max_tokens=1, user="flood")
        answered = 0
        while not flood.done():
            shared.chat(
                model="eyes", messages=small, max_tokens=1, user="other", cache_salt=str(answered)
            )
            answered += 1
    assert answered > 5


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
