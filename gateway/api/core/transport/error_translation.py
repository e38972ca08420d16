"""Gives the errors under one path the body of another protocol."""

from abc import ABC, abstractmethod

import msgspec
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.api.core.transport.errors import ErrorBody


class ErrorTranslation(ABC):
    """Middleware. It must wrap every layer that can refuse a request."""

    path: str

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    @abstractmethod
    def translate(self, body: ErrorBody, status: int, headers: MutableHeaders) -> object: ...

    def add_headers(self, headers: MutableHeaders) -> None:
        """Add the protocol's own headers to any answer."""
        return

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        if path != self.path and not path.startswith(f"{self.path}/"):
            await self._app(scope, receive, send)
            return
        refusal: Message | None = None

        async def send_translated(message: Message) -> None:
            nonlocal refusal
            if message["type"] == "http.response.start":
                self.add_headers(headers := MutableHeaders(scope=message))
                if message["status"] >= 400 and headers.get("content-type") == "application/json":
                    refusal = message
                    return
            elif refusal:  # its body comes in one piece
                headers, body = MutableHeaders(scope=refusal), msgspec.json.decode(message["body"])
                message["body"] = msgspec.json.encode(
                    self.translate(body, refusal["status"], headers)
                )
                headers["content-length"] = str(len(message["body"]))
                await send(refusal)
            await send(message)

        await self._app(scope, receive, send_translated)
