import http.client
import json
import socket

import pytest

from tests.support.server import HELLO

BODY = json.dumps({"messages": HELLO, "max_tokens": 2, "ignore_eos": True}).encode()
HEAD = (
    b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nHTTP2-Settings: AAMAAABk\r\n"
    b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n"
)
SIZED = HEAD + b"Content-Length: %d\r\n\r\n%b" % (len(BODY), BODY)
CHUNKED = HEAD + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(BODY), BODY)


def connect(server):
    client = socket.create_connection(("127.0.0.1", server.http.base_url.port), timeout=60)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return client


@pytest.mark.parametrize("sent", [SIZED, CHUNKED], ids=["sized", "chunked"])
@pytest.mark.parametrize("piece", [1, 50, 1000])
def test_an_offer_of_http_2_is_declined_and_the_connection_goes_on(server, sent, piece):
    with connect(server) as client:
        for _ in range(2):
            for start in range(0, len(sent), piece):
                client.sendall(sent[start : start + piece])
            response = http.client.HTTPResponse(client)
            response.begin()
            assert (response.version, response.status) == (11, 200)
            assert json.loads(response.read())["usage"]["completion_tokens"] == 2


def test_a_tunnel_is_refused(server):
    with connect(server) as client:
        client.sendall(b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.1 400"
