"""Reads a request's JSON body, within limits, before FastAPI validates it."""

import asyncio
import codecs
from collections.abc import Callable, Coroutine
from typing import Any

import regex
from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.requests import ClientDisconnect

from gateway.errors import GatewayError

MAX_BODY_BYTES = 80 * 2**20  # 48 MB of images, as base64
MAX_PUNCTUATION = 2_000_000  # values and escapes cost far more to parse than other bytes
SMALL_BODY_BYTES = 2**20
MAX_HELD_BYTES = 256 * 2**20  # of one route's larger bodies together
READ_SECONDS = 300

# Clients that cut text by UTF-16 units send half an emoji, which UTF-8 cannot hold.
LONE_SURROGATE = regex.compile(
    rb"\\(?:(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F])(*SKIP)(*FAIL)|u[dD][89a-fA-F][0-9a-fA-F]{2})"
)


class JsonRoute(APIRoute):
    _held = 0

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def read_then_handle(request: Request) -> Response:
            body = bytearray()
            try:
                await self._read(request, body)
                return await handle(self._with_body(request, body))
            except ClientDisconnect:
                return Response(status_code=499)  # only the log sees it
            finally:
                self._held -= len(body)

        return read_then_handle

    def _with_body(self, request: Request, body: bytearray) -> Request:
        return _ReadRequest(request, body)

    async def _read(self, request: Request, body: bytearray) -> None:
        _check_size(int(request.headers.get("content-length", 0)))
        try:
            async with asyncio.timeout(READ_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._held += len(chunk)
                    _check_size(len(body))
                    if len(body) > SMALL_BODY_BYTES and self._held > MAX_HELD_BYTES:
                        message = "Too many large requests are in progress."
                        raise GatewayError(message, 429, code="queue_full", retry_after=5)
        except TimeoutError:
            message = f"The body did not arrive in {READ_SECONDS} seconds."
            raise GatewayError(message, 408, code="request_timeout") from None


class FileRoute(JsonRoute):
    """Its body is a file, within the same limits."""

    def _with_body(self, request: Request, body: bytearray) -> Request:
        return _FileRequest(request, body)


class _FileRequest(Request):
    def __init__(self, request: Request, body: bytearray) -> None:
        super().__init__(request.scope, request.receive)
        self._content = body

    async def body(self) -> bytes:
        return bytes(self._content)


class _ReadRequest(Request):
    def __init__(self, request: Request, body: bytearray) -> None:
        # `curl -d` labels JSON as a form.
        headers = [(b"content-type", b"application/json"), *request.scope["headers"]]
        super().__init__({**request.scope, "headers": headers}, request.receive)
        self._present = bool(body) and not body.isspace()
        self._document = _parse(body) if self._present else None

    async def body(self) -> bytes:
        return b"parsed" if self._present else b""  # FastAPI only asks whether there is one

    async def json(self) -> Any:
        return self._document


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise _too_large(f"{MAX_BODY_BYTES:,} bytes")


def _too_large(limit: str) -> GatewayError:
    message = f"The body is larger than the limit of {limit}."
    return GatewayError(message, status=413, code="request_too_large")


def _parse(body: bytearray) -> Any:
    if len(body) > MAX_PUNCTUATION and sum(map(body.count, b"{[,\\")) > MAX_PUNCTUATION:
        raise _too_large(f"{MAX_PUNCTUATION:,} commas, brackets and backslashes")
    if body.startswith(codecs.BOM_UTF8):
        body = body[len(codecs.BOM_UTF8) :]
    try:
        return from_json(
            LONE_SURROGATE.sub(rb"\\ufffd", body)
        )  # refuses over 200 levels of nesting
    except ValueError as error:
        raise GatewayError(f"The body is not valid JSON: {error}.", code="invalid_json") from error
