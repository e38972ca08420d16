"""A route that knows nothing of the pre-filter still passes through it."""

from fastapi import Request
from fastapi.testclient import TestClient

from gateway import ChatRequest, Message
from gateway.api.app import build_app
from gateway.api.core.options import Options
from gateway.api.core.pipeline import Pipeline
from gateway.api.core.services import Services
from gateway.config.file import load_config
from tests.support.encoder import AD, PLAIN
from tests.support.server import error_of, write_config


def test_a_new_route_is_screened_unasked(tmp_path, tiny_gguf):
    models = [
        {"id": "tiny", "source": tiny_gguf, "threads": 1},
        {"id": "ads", "engine": "classifier", "source": "builtin:ads"},
    ]
    config = write_config(tmp_path, models, moderation={"model": "ads", "mode": "block"})
    services = Services(load_config(config))
    app, pipeline = build_app(services), Pipeline(services)

    @app.post("/ask")
    async def ask(text: str, http: Request):
        entry = await pipeline.model_for(http, None, "chat")
        request = ChatRequest(id="1", messages=[Message("user", text)], max_tokens=2)
        async with pipeline.generate(http, entry, request, Options()) as answer:
            return [event async for event in answer.events][-1].completion_tokens

    with TestClient(app, base_url="http://localhost") as client:
        error_of(client.post("/ask", params={"text": AD}), 400, code="content_filter")
        assert client.post("/ask", params={"text": PLAIN}).json() in (1, 2)
