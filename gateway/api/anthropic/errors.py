"""Anthropic's error body and request id, on every answer from its paths."""

from typing import Literal, NotRequired

from starlette.datastructures import MutableHeaders
from typing_extensions import TypedDict

from gateway.api.core.transport.error_translation import ErrorTranslation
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


class MessagesErrors(ErrorTranslation):
    path = PATH

    def add_headers(self, headers: MutableHeaders) -> None:
        headers["request-id"] = headers["x-request-id"]

    def translate(self, body: ErrorBody, status: int, headers: MutableHeaders) -> MessagesError:
        return {**messages_error(body, status), "request_id": headers["request-id"]}
