"""Ollama's error body, in which `error` is the message."""

from typing import Any

from starlette.datastructures import MutableHeaders

from gateway.api.core.transport.error_translation import ErrorTranslation
from gateway.api.core.transport.errors import ErrorBody

PATH = "/api"


def ollama_error(body: ErrorBody) -> dict[str, Any]:
    ours = {key: value for key, value in body["error"].items() if key not in ("message", "type")}
    return {"error": body["error"]["message"], **ours}


class OllamaErrors(ErrorTranslation):
    path = PATH

    def translate(self, body: ErrorBody, status: int, headers: MutableHeaders) -> dict[str, Any]:
        return ollama_error(body)
