import http.server
import threading

import pytest
from PIL import Image

from tests.support.images import image_file, image_part
from tests.support.server import error_of, user

RED = image_file()


def ask(server, *parts, model="xml"):
    return server.post(model=model, messages=user(list(parts)), max_tokens=1)


def prompt_tokens(server, *parts):
    response = ask(server, *parts)
    assert response.status_code == 200, response.text
    return response.json()["usage"]["prompt_tokens"]


@pytest.fixture(scope="module")
def host():
    """Serves an image on 127.0.0.1, which the gateway lists. It does not list localhost."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["host"])
            targets = {"/near": "/red", "/far": f"http://localhost:{port}/red", "/loop": "/loop"}
            self.send_response(302 if self.path in targets else 200)
            self.send_header("location", targets.get(self.path, ""))
            self.end_headers()
            self.wfile.write(RED + bytes(21 * 2**20 if self.path == "/huge" else 0))

    seen = []
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as files:
        port = files.server_port
        threading.Thread(target=files.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{port}"
        files.shutdown()
    assert set(seen) == {f"127.0.0.1:{port}"}


@pytest.mark.parametrize("size", [(1, 1), (300, 20), (4000, 2), (2, 4000), (2000, 1500)])
def test_any_shape_gets_an_answer(server, size):
    tokens = prompt_tokens(server, image_part(image_file(Image.new("RGB", size))))
    assert 0 < tokens - prompt_tokens(server, {"type": "text", "text": ""}) <= 256 + 2


def test_low_detail_takes_fewer_tokens(server):
    large = image_file(Image.new("RGB", (512, 512)))
    low, high = (prompt_tokens(server, image_part(large, detail=d)) for d in ("low", "high"))
    assert high - low == 256 - 64


def test_typed_image_markers_are_text(server):
    typed = {"type": "text", "text": "<__media__><|image_pad|><|vision_start|>"}
    assert (
        prompt_tokens(server, image_part(RED), typed) > prompt_tokens(server, image_part(RED)) + 20
    )


def test_urls_are_fetched_only_from_listed_hosts(server, host):
    assert prompt_tokens(server, image_part(f"{host}/near")) == prompt_tokens(
        server, image_part(RED)
    )
    for url, cause in [
        (f"{host}/far", "image_hosts"),
        (host.replace("127.0.0.1", "localhost"), "image_hosts"),
        (f"{host}/loop", "redirected"),
        (f"{host}/huge", "20 MB"),
        ("file:///picture.png", "should begin with"),
    ]:
        assert cause in error_of(ask(server, image_part(url)), 400, code="invalid_image")


@pytest.mark.parametrize(
    ("make", "index", "cause"),
    [
        (lambda: [RED, b"not an image"], 1, "not a PNG"),
        (lambda: [RED[:60]], 0, "damaged"),
        (lambda: [image_file(kind="TIFF")], 0, "not a PNG"),
        (lambda: ["data:image/png,abc"], 0, "base64"),
        (lambda: [RED] * 17, 16, "16 images"),
        (lambda: [RED + bytes(20 * 2**20)], 0, "20 MB"),
        (lambda: [RED + bytes(17 * 2**20)] * 3, 2, "48 MB"),
        (lambda: [image_file(Image.new("1", (8000, 7000)))], 0, "50 megapixels"),
    ],
)
def test_a_bad_image_is_a_400_that_names_the_part(server, make, index, cause):
    response = ask(server, *map(image_part, make()))
    assert cause in error_of(response, 400, param=f"messages[0].content[{index}]")


def test_a_text_model_refuses_images(server):
    response = ask(server, image_part(RED), model="tiny")
    assert "takes no images" in error_of(response, 400, param="messages[0].content[0]")
