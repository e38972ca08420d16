"""Anthropic's error body and request id, on every answer from its paths."""

from typing import Literal, NotRequired

import msgspec
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from typing_extensions import TypedDict

from gateway.api.core.transport.errors import ErrorBody, ErrorDetail
from gateway.chat.length import TOO_LONG

PATH = "/v1/messages"
TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    408: "timeout_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}


class MessagesError(TypedDict):
    type: Literal["error"]
    error: ErrorDetail
    request_id: NotRequired[str]


def messages_error(body: ErrorBody, status: int) -> MessagesError:
    """Convert an error to Anthropic's form, keeping our `param`, `code` and `flagged`."""
    detail = body["error"].copy()
    detail["type"] = TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    if detail["code"] == TOO_LONG:  # agents shorten their history when they read these words
        detail["message"] = f"prompt is too long: {detail['message']}"
    return {"type": "error", "error": detail}


class MessagesErrors:
    """Middleware that translates errors. It wraps every layer that can refuse a request."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        if path != PATH and not path.startswith(f"{PATH}/"):
            await self._app(scope, receive, send)
            return
        refusal: Message | None = None

        async def send_translated(message: Message) -> None:
            nonlocal refusal
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["request-id"] = headers["x-request-id"]
                if message["status"] >= 400 and headers.get("content-type") == "application/json":
                    refusal = message
                    return
            elif refusal:  # its body comes in one piece
                headers = MutableHeaders(scope=refusal)
                error = messages_error(msgspec.json.decode(message["body"]), refusal["status"])
                error["request_id"] = headers["request-id"]
                message["body"] = msgspec.json.encode(error)
                headers["content-length"] = str(len(message["body"]))
                await send(refusal)
            await send(message)

        await self._app(scope, receive, send_translated)
