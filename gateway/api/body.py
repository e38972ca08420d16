"""Reads a request's JSON body, within limits, before FastAPI validates it."""

import json
import re
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.requests import ClientDisconnect

from gateway.errors import GatewayError

MAX_BODY_BYTES = 16 * 2**20
LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def read_then_handle(request: Request) -> Response:
            try:
                return await handle(_ReadRequest(request, await _read(request)))
            except ClientDisconnect:
                return Response(status_code=499)  # only the access log sees it

        return read_then_handle


class _ReadRequest(Request):
    def __init__(self, request: Request, body: bytes) -> None:
        # `curl -d` labels JSON as a form.
        headers = [(b"content-type", b"application/json"), *request.scope["headers"]]
        super().__init__({**request.scope, "headers": headers}, request.receive)
        self._content = body
        self._document = _parse(body) if body.strip() else None

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._document


async def _read(request: Request) -> bytes:
    declared = int(request.headers.get("content-length", 0))
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if max(declared, len(body)) > MAX_BODY_BYTES:
            message = f"The body is larger than the limit of {MAX_BODY_BYTES:,} bytes."
            raise GatewayError(message, status=413, code="request_too_large")
    return bytes(body)


def _parse(body: bytes) -> Any:
    try:
        # Clients that cut text by UTF-16 units send half an emoji, which UTF-8 cannot hold.
        text = json.dumps(json.loads(body), ensure_ascii=False)
        return from_json(LONE_SURROGATE.sub("\ufffd", text))  # refuses over 200 levels of nesting
    except (ValueError, RecursionError) as error:
        raise GatewayError(f"The body is not valid JSON: {error}.", code="invalid_json") from error
