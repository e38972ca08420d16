import json
import socket
import sys
from contextlib import ExitStack
from select import select

from gateway import Delta, Failed
from gateway.sessions.mailboxes import MAX_UNREAD_EVENTS, Mailboxes
from tests.support.engine import request
from tests.support.server import HELLO, run_server, wait_until, write_config


def test_unread_events_are_bounded():
    mailboxes, asked = Mailboxes(), request("a")
    mailbox = mailboxes.open(asked, 1)
    for _ in range(2 * MAX_UNREAD_EVENTS):
        mailboxes.deliver(Delta(asked.id, 0, "a"))
    *deltas, last = (mailbox.get_nowait() for _ in range(mailbox.qsize()))
    assert (len(deltas), type(last), len(mailboxes)) == (MAX_UNREAD_EVENTS, Failed, 0)


def test_a_client_that_stops_reading_is_dropped(tmp_path, tiny_gguf):
    write_config(tmp_path, [{"id": "tiny", "source": tiny_gguf, "threads": 1}])
    script = "import gateway.api.core.transport.connection as c, gateway.cli as cli\n"
    script += "c.STALL_SECONDS = 0.2; cli.main()"
    asked = {"n": 128, "ignore_eos": True, "logprobs": True, "top_logprobs": 20, "stream": True}
    body = json.dumps({"messages": HELLO, **asked}).encode()
    head = b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n"
    with (
        run_server([sys.executable, "-c", script, "serve"], tmp_path) as server,
        socket.create_connection(("127.0.0.1", server.http.base_url.port)) as client,
    ):
        client.sendall(head % len(body) + body)
        wait_until(lambda: "/v1/chat/completions" in server.log.read_text())
        wait_until(lambda: server.occupancy("tiny") == [(0, 0)])
        assert "client_too_slow" not in server.log.read_text()


def test_endless_headers_are_refused(server):
    with socket.create_connection(("127.0.0.1", server.http.base_url.port)) as client:
        client.sendall(b"GET /health HTTP/1.1\r\nx: " + b"a" * 2**16)
        assert client.recv(12) == b"HTTP/1.1 400"


def test_more_silent_connections_than_there_are_files_do_not_stop_the_server(tmp_path, tiny_gguf):
    write_config(tmp_path, [{"id": "tiny", "source": tiny_gguf}])
    script = "import resource, gateway.cli as cli\n"
    script += "resource.setrlimit(resource.RLIMIT_NOFILE, (40, 120)); cli.main()"
    with (
        run_server([sys.executable, "-c", script, "serve"], tmp_path) as server,
        ExitStack() as stack,
    ):
        address = "127.0.0.1", server.http.base_url.port
        silent = [stack.enter_context(socket.create_connection(address)) for _ in range(130)]
        assert server.http.get("/health").status_code == 200
        assert is_closed(silent[0])
        assert not any(map(is_closed, silent[-50:]))  # more than the soft limit had room for


def is_closed(client):
    return bool(select([client], [], [], 0)[0])
