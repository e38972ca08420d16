"""Streams: server-sent events as OpenAI frames them, and lines of JSON."""

import math
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import Any

import msgspec
from sse_starlette import EventSourceResponse
from starlette.types import Receive, Scope, Send

from gateway.api.core.transport.errors import error_body
from gateway.errors import GatewayError

Payloads = AsyncIterator[dict[str, Any]]


class Stream(EventSourceResponse):
    """However it ends, `cleanup` runs."""

    def __init__(
        self, frames: AsyncIterator[bytes], cleanup: AsyncExitStack, **options: Any
    ) -> None:
        # By default a shutdown ends the stream cleanly, and half an answer would pass for a whole.
        super().__init__(frames, sep="\n", shutdown_grace_period=math.inf, **options)
        self.cleanup = cleanup

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self.cleanup:
            await super().__call__(scope, receive, send)


class EventStream(Stream):
    """Sends each item as an event, and ends in `[DONE]` or one error.

    With `named`, each event is labelled with its type, and `items` must supply the ending.
    """

    def __init__(self, items: Payloads, cleanup: AsyncExitStack, *, named: bool = False) -> None:
        super().__init__(_named_frames(items) if named else _frames(items), cleanup)


class JsonLines(Stream):
    """Sends each item as a line. `items` must supply the ending."""

    def __init__(self, items: Payloads, cleanup: AsyncExitStack) -> None:
        lines = (_one_line(item) + b"\n" async for item in items)
        super().__init__(lines, cleanup, media_type="application/x-ndjson", ping=0)


async def _frames(items: Payloads) -> AsyncIterator[bytes]:
    try:
        async for item in items:
            yield _frame(item)
    except GatewayError as error:
        yield _frame(error_body(error))
    else:
        yield b"data: [DONE]\n\n"


async def _named_frames(items: Payloads) -> AsyncIterator[bytes]:
    async for item in items:
        yield b"event: %b\n%b" % (item["type"].encode(), _frame(item))


def _frame(item: object) -> bytes:
    return b"data: %b\n\n" % _one_line(item)


def _one_line(item: object) -> bytes:
    data = msgspec.json.encode(item)
    # JSON allows these raw, but clients that split lines as Python does would break the event.
    if not data.isascii():
        for line_break in "\x85\u2028\u2029":
            data = data.replace(line_break.encode(), b"\\u%04x" % ord(line_break))
    return data
