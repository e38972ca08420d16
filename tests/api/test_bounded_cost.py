"""What one request may cost the HTTP process. The server runs in this one, so limits can shrink."""

import http.client
import json
import socket
import threading
import tracemalloc
from contextlib import ExitStack, closing, contextmanager
from select import select

import httpx2
import pytest
import uvicorn

from gateway.access.quotas import Quotas
from gateway.api.app import build_app
from gateway.api.core import logprobs
from gateway.api.core.services import Services
from gateway.api.core.transport import body as reading
from gateway.api.core.transport import census, connection, intake, memory
from gateway.api.core.transport.memory import MB
from gateway.api.openai.chat.messages import EarlierCall
from gateway.api.openai.responses.request import ListedTool
from gateway.config.file import load_config
from gateway.errors import GatewayError
from tests.support.garbage import no_garbage_collection
from tests.support.images import image_file, image_part
from tests.support.server import HELLO, Server, error_of, events, user, wait_until, write_config

CHAT, TEXT, RESPONSES = "/v1/chat/completions", "/v1/completions", "/v1/responses"
PROMPTS = {CHAT: {"messages": HELLO}, TEXT: {"prompt": "Hello"}, RESPONSES: {"input": "Hello"}}
CALL = {"function": {"name": "f"}}


class LocalServer(Server):
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self.http = httpx2.Client(base_url=self.url, timeout=60)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)

    def begin(self, content, *, length=None, route=CHAT):
        """A connection that has sent this much of a request."""
        client = self.connect()
        head = f"POST {route} HTTP/1.1\r\nhost: localhost\r\n"
        client.sendall(f"{head}content-length: {length or len(content)}\r\n\r\n".encode())
        client.sendall(content)
        return client


@pytest.fixture(scope="module")
def running(tmp_path_factory, tiny_gguf, tiny_hybrid):
    models = [
        {"id": "tiny", "source": tiny_gguf, "threads": 1, "parallel": 1},
        {"id": "eyes", "threads": 1, "parallel": 1, "image_max_tokens": 16, **tiny_hybrid},
    ]
    folder = tmp_path_factory.mktemp("bounded")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GATEWAY_DATA_DIR", str(folder))
        app = build_app(Services(load_config(write_config(folder, models))))
    settings = uvicorn.Config(
        app, port=0, http=connection.Connection, ws="none", log_config=None, timeout_keep_alive=75
    )
    served = uvicorn.Server(settings)
    thread = threading.Thread(target=served.run, daemon=True)
    thread.start()
    wait_until(lambda: served.started)
    server = LocalServer(served.servers[0].sockets[0].getsockname()[1])
    with server.http:
        yield server
    served.should_exit = True
    thread.join(60)


@pytest.fixture
def local(running):
    yield running
    wait_until(lambda: held() == 0)  # however a request ends, it lets go


def held():
    return intake._memory.held


def answer_of(client):
    with closing(http.client.HTTPResponse(client)) as response:
        response.begin()
        return httpx2.Response(response.status, content=response.read())


def has_news(client):
    return bool(select([client], [], [], 0)[0])


@contextmanager
def traced():
    """Gives the bytes in use since it began. Python collects nothing by itself meanwhile."""
    with no_garbage_collection():
        tracemalloc.start()
        try:
            yield lambda: tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()


def validations(monkeypatch, model):
    """The thread of each validation of this model."""
    threads = []

    def present_fields(body):
        threads.append(threading.current_thread().name)
        return body

    monkeypatch.setattr(model, "_present_fields", present_fields)
    return threads


def test_stalled_uploads_give_way_to_a_request_that_moves(local, monkeypatch):
    monkeypatch.setattr(memory, "MAX_HELD_BYTES", 8 * MB)
    with ExitStack() as stack:
        stalled = [stack.enter_context(local.begin(b" " * 2 * MB, length=3 * MB)) for _ in range(4)]
        wait_until(lambda: held() == 8 * MB)
        local.chat(max_tokens=1, padding="a" * MB)
        (dropped,) = wait_until(lambda: list(filter(has_news, stalled)))
        error_of(answer_of(dropped), 429, code="queue_full")
        wait_until(lambda: held() == 6 * MB)


def test_an_upload_that_stalls_is_a_408(local, monkeypatch):
    monkeypatch.setattr(reading, "LAG_SECONDS", 0.05)
    with local.begin(b" " * MB, length=2 * MB) as client:
        error_of(answer_of(client), 408, code="request_timeout")


def test_messages_times_calls_are_refused_before_any_is_validated(local, monkeypatch):
    threads = validations(monkeypatch, EarlierCall)
    message = json.dumps({"role": "assistant", "tool_calls": [CALL] * 1024})
    response = local.http.post(CHAT, content=f'{{"messages": [{",".join([message] * 640)}]}}')
    assert "objects and arrays" in error_of(response, 413, code="request_too_large")
    assert threads == []


def test_many_calls_are_validated_once_and_off_the_event_loop(local, monkeypatch):
    threads = validations(monkeypatch, EarlierCall)
    response = local.post(model="absent", messages=[{"role": "user", "tool_calls": [CALL] * 1024}])
    error_of(response, 404, code="model_not_found")
    assert threads == ["bodies"] * 1024


@pytest.mark.parametrize(("count", "status", "cause"), [(512, 413, "objects"), (64, 400, "2,048")])
@pytest.mark.parametrize("field", ["tools", "tool_choice"])
def test_nested_tools_are_refused_before_any_is_validated(
    local, monkeypatch, field, count, status, cause
):
    threads = validations(monkeypatch, ListedTool)
    tools = [{"type": "namespace", "name": "n", "tools": [{}] * count}] * count
    body = {"input": "a", field: tools if field == "tools" else {"tools": tools}}
    assert cause in error_of(local.http.post(RESPONSES, json=body), status)
    assert threads == []


def test_arguments_in_strings_count_too(local, monkeypatch):
    monkeypatch.setattr(census, "MAX_OBJECTS", 100)
    call = {"name": "f", "arguments": json.dumps({"a": [[]] * 60})}
    response = local.post(messages=[{"role": "assistant", "tool_calls": [{"function": call}] * 2}])
    assert "100 objects" in error_of(response, 400, param="messages")
    response = local.http.post(RESPONSES, json={"input": [call] * 2})
    assert "100 objects" in error_of(response, 400, param="input")


def test_stored_items_count_as_part_of_the_body(local, monkeypatch):
    body = {"input": user("a") * 20, "max_output_tokens": 4, "temperature": 0}
    first = local.http.post(RESPONSES, json=body).json()
    monkeypatch.setattr(census, "MAX_OBJECTS", 50)
    response = local.http.post(RESPONSES, json=body | {"previous_response_id": first["id"]})
    assert "50 objects" in error_of(response, 400, param="previous_response_id")
    response = local.http.post(RESPONSES, json={"input": [{"id": first["output"][0]["id"]}] * 20})
    assert "50 objects" in error_of(response, 400)


def large_body():
    """It has 4 MB of image, and an answer that outlasts a test."""
    image = image_part(image_file() + bytes(3 * MB))
    return {"model": "eyes", "stream": True, "ignore_eos": True, "messages": user([image])}


@contextmanager
def behind_a_long_answer(local):
    """Streams that begin meanwhile are accepted, and cannot end."""
    with local.open_stream(model="eyes", n=32, ignore_eos=True), ExitStack() as streams:
        yield streams
    wait_until(lambda: local.occupancy("eyes") == [(0, 0)])


def test_unknown_fields_are_not_kept(local):
    body = large_body() | {"messages": HELLO, "extra_body": {"padding": "a" * 4 * MB}}
    with behind_a_long_answer(local), local.open_stream(**body) as stream:
        assert stream.status_code == 200
        assert held() < MB


def test_a_body_counts_until_its_stream_ends(local, monkeypatch):
    monkeypatch.setattr(memory, "MAX_KEPT_BYTES", (16 * MB, 16 * MB, 10 * MB))
    monkeypatch.setattr(memory, "MAX_HEADROOM", MB)
    body = large_body()
    with behind_a_long_answer(local) as streams:
        for name, status in [("ann", 200), ("ann", 200), ("ann", 429), ("bo", 200)]:
            stream = streams.enter_context(local.open_stream(**body, user=name))
            assert stream.status_code == status
        assert 12 * MB < held() < 13 * MB


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"model": "absent"}, 404),
        ({"temperature": 9}, 400),
        ({"modalities": ["audio"]}, 400),
        ({"tool_choice": "required"}, 400),
        ({"model": "tiny"}, 400),
        ({"logit_bias": {"9999999": 1}}, 400),
        ({"user": "greedy"}, 429),
    ],
    ids=str,
)
def test_refused_bodies_do_not_pile_up(local, monkeypatch, fields, status):
    if status == 429:

        async def refuse(*_):
            raise GatewayError("No more.", 429)

        monkeypatch.setattr(Quotas, "admit", refuse)
    monkeypatch.setattr(intake, "MAX_UNCOLLECTED_BYTES", 16 * MB)
    content = json.dumps(large_body() | fields).encode()
    with traced() as in_use:
        for _ in range(8):
            with local.begin(content) as client:
                error_of(answer_of(client), status)
        assert in_use() < 24 * MB


@pytest.mark.parametrize(
    ("route", "fields", "is_bounded"),
    [
        (CHAT, {"stream": True}, False),
        (CHAT, {"stream": True, "n": 2}, False),
        (CHAT, {"stream": True, "store": True}, True),
        (CHAT, {}, True),
        (TEXT, {"stream": True}, False),
        (TEXT, {"stream": True, "n": 2}, False),
        (TEXT, {}, True),
        (RESPONSES, {"stream": True, "store": False}, True),
        (RESPONSES, {}, True),
    ],
)
def test_logprobs_are_bounded_only_where_they_are_held(
    local, monkeypatch, route, fields, is_bounded
):
    monkeypatch.setattr(logprobs, "MAX_LOGPROBS", 20)
    body = {"max_tokens": 16, "max_output_tokens": 16, "ignore_eos": True, "temperature": 0}
    body |= {"logprobs": 5 if route == TEXT else True, "top_logprobs": 5}
    response = local.http.post(route, json=PROMPTS[route] | body | fields)
    last = list(events(response.text.split("\n")))[-1] if "stream" in fields else response.json()
    if is_bounded:
        assert "20 logprobs" in last["error"]["message"]
    else:
        assert last == "[DONE]"


HEALTH = b"GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n"
TOO_LARGE = b"POST /tokenize HTTP/1.1\r\nhost: localhost\r\ncontent-length: 999999999\r\n\r\n"


@pytest.mark.parametrize(
    ("answered", "then"),
    [(b"", b""), (b"", b"GET /hea"), (HEALTH, b"\r\n"), (HEALTH + b"GET", b""), (TOO_LARGE, b"a")],
    ids=["nothing", "half a head", "a blank line", "half of a second head", "a refused body"],
)
def test_a_connection_that_owes_a_request_is_closed(local, monkeypatch, answered, then):
    monkeypatch.setattr(connection, "HEAD_SECONDS", 0.2)
    with local.connect() as client:
        if answered:
            client.sendall(answered)
            assert answer_of(client).status_code in (200, 413)
        client.sendall(then)
        assert client.recv(1) == b""


def test_one_that_is_idle_or_still_uploading_is_not(local, monkeypatch):
    monkeypatch.setattr(connection, "HEAD_SECONDS", 0.2)
    with local.connect() as idle:
        idle.sendall(HEALTH)
        answer_of(idle)
        with local.begin(b"{", length=2) as uploading, local.connect() as silent:
            assert silent.recv(1) == b""  # the youngest, so the others' time has passed too
            uploading.sendall(b"}")
            error_of(answer_of(uploading), 400, param="messages")
        idle.sendall(HEALTH)
        assert answer_of(idle).status_code == 200
