"""The release's example engine, as someone who copied it has it."""

import hashlib

from tests.release.pins import ENGINES
from tests.release.servers import POEM
from tests.support.server import error_of, joined


def test_the_copy_is_the_released_file():
    digest = hashlib.sha256((ENGINES / "gateway_reciter.py").read_bytes()).hexdigest()
    assert digest == "2dd1d06d76f41654f6fa85223557652912be159349fa07fa47d93edafc936719"


def test_a_completion(open_server):
    answer = open_server.chat(model="poem")
    (choice,) = answer["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == (POEM, "stop")
    assert (answer["engine"], answer["backend"]) == ("reciter", "cpu")
    assert answer["usage"]["completion_tokens"] == 8


def test_a_stream_that_is_cut_short(open_server):
    chunks = open_server.chunks(model="poem", max_tokens=2)
    assert joined(chunks) == "So much "
    assert chunks[-1]["choices"][0]["finish_reason"] == "length"


def test_a_response(open_server):
    assert open_server.sdk.responses.create(model="poem", input="Go").output_text == POEM


def test_its_refusal_reaches_the_caller(open_server):
    refusal = open_server.post(model="poem", n=2, stream=True)
    assert error_of(refusal, 400) == "This engine has no n, stop or logprobs."
