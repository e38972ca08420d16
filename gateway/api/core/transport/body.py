"""Reads a request's body within limits, and hands FastAPI a model that is already valid."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import cached_property
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import TypeAdapter
from starlette.requests import ClientDisconnect

from gateway.api.core.bodies import RequestBody
from gateway.api.core.transport.census import Census
from gateway.api.core.transport.event_stream import Stream
from gateway.api.core.transport.intake import Intake
from gateway.api.core.transport.memory import MIN_BYTES_PER_SECOND
from gateway.api.core.transport.offload import offload, offload_slices
from gateway.api.core.transport.parsing import Parsed, parse
from gateway.api.core.visit import visit
from gateway.errors import GatewayError

READ_SECONDS = 300
LAG_SECONDS = 30

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def read_then_handle(request: Request) -> Response:
            intake = Intake(request.scope, visit(request.scope).caller)
            response = None
            try:
                response = await self._answer(request, intake, handle)
            except ClientDisconnect:
                response = Response(status_code=499)  # only the log sees it
            finally:
                if isinstance(response, Stream):
                    response.cleanup.callback(intake.release)
                else:
                    intake.release()
            return response

        return read_then_handle

    async def _answer(self, request: Request, intake: Intake, handle: Handler) -> Response:
        async with intake.uploading():
            parsed = await self._parse(await _read(request, intake), intake)
        if isinstance(parsed.model, RequestBody):
            intake.belongs_to(parsed.model.end_user)
        intake.keep(parsed.weight)
        try:
            return await handle(_ParsedRequest(request, parsed))
        except RequestValidationError:
            if parsed.mistakes:
                raise RequestValidationError(parsed.mistakes) from None
            raise

    async def _parse(self, body: bytearray, intake: Intake) -> Parsed:
        if not (adapter := self._adapter):
            return Parsed()
        census = intake.census
        await offload_slices(intake.owner, len(body), census.add(body))
        census.check()
        return await offload(intake.owner, census.cost, lambda: parse(body, adapter))

    @cached_property
    def _adapter(self) -> TypeAdapter[Any] | None:
        if not self.body_field:
            return None
        annotation: Any = self.body_field.field_info.annotation
        return TypeAdapter(annotation)


class FileRoute(JsonRoute):
    """A route whose body is a file, under the same size and time limits as JSON."""

    async def _answer(self, request: Request, intake: Intake, handle: Handler) -> Response:
        async with intake.uploading():
            content = bytes(await _read(request, intake))
        intake.keep(len(content))
        return await handle(_FileRequest(request, content))


class _FileRequest(Request):
    def __init__(self, request: Request, content: bytes) -> None:
        super().__init__(request.scope, request.receive)
        self._content = content

    async def body(self) -> bytes:
        return self._content


class _ParsedRequest(Request):
    def __init__(self, request: Request, parsed: Parsed) -> None:
        # `curl -d` labels JSON as a form.
        headers = [(b"content-type", b"application/json"), *request.scope["headers"]]
        super().__init__({**request.scope, "headers": headers}, request.receive)
        # FastAPI refuses a list at once, but only after a route's guards have had their say.
        self._document = [] if parsed.mistakes else parsed.model

    async def body(self) -> bytes:
        return b"" if self._document is None else b"parsed"  # FastAPI only asks if there is one

    async def json(self) -> Any:
        return self._document


async def _read(request: Request, intake: Intake) -> bytearray:
    Census(size=int(request.headers.get("content-length", 0))).check()
    body, now = bytearray(), asyncio.get_running_loop().time
    end = now() + READ_SECONDS
    try:
        async with asyncio.timeout(LAG_SECONDS) as deadline:
            async for chunk in request.stream():
                body += chunk
                Census(size=len(body)).check()
                intake.receive(len(chunk))
                deadline.reschedule(min(end, now() + LAG_SECONDS - intake.lag))
    except TimeoutError:
        rate = f"{MIN_BYTES_PER_SECOND:,} bytes a second"
        message = f"The body came too slowly. The limits are {READ_SECONDS} seconds, and {rate}."
        raise GatewayError(message, 408, code="request_timeout") from None
    return body
