"""A JSON answer that skips FastAPI's validation, which is slow on logprobs and vectors."""

from typing import Any

import msgspec
from fastapi import Response


class JsonResponse(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)
