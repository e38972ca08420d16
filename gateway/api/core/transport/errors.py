"""Turns every failure into OpenAI's error body."""

import re
from typing import Any, NotRequired

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from typing_extensions import TypedDict

from gateway.errors import GatewayError, field_path


class ErrorDetail(TypedDict):
    message: str
    type: str
    param: str | None
    code: str | None
    flagged: NotRequired[list[int]]


class ErrorBody(TypedDict):
    error: ErrorDetail


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {"default": {"model": ErrorBody}}


def error_body(error: GatewayError) -> ErrorBody:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    if error.status == 429:
        kind = "rate_limit_error"
    detail = ErrorDetail(message=error.message, type=kind, param=error.param, code=error.code)
    if error.flagged is not None:
        detail["flagged"] = error.flagged
    return {"error": detail}


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(GatewayError)
    async def known(request: Request, error: GatewayError) -> JSONResponse:
        request.scope["gateway.error"] = error.code  # for the request's line in the log
        return error_response(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        mistake = error.errors()[0]
        param = field_path(_without_types(mistake["loc"][1:])) or None
        cause = mistake["msg"].removeprefix("Value error, ").rstrip(".")
        code = "missing_required_parameter" if mistake["type"] == "missing" else "invalid_value"
        return error_response(
            GatewayError(f"{param or 'The body'}: {cause}.", param=param, code=code)
        )

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> JSONResponse:
        message = f"{error.detail}: {request.method} {request.url.path}"
        response = error_response(GatewayError(message, error.status_code))
        response.headers.update(error.headers or {})
        return response


def _without_types(location: tuple[int | str, ...]) -> tuple[int | str, ...]:
    """Drop the names of union members, which pydantic adds to an error's location."""
    member = re.compile(r"(str|int|[A-Z]\w+|[a-z-]+\[.*\]|constrained-\w+|\[key\])")
    return tuple(step for step in location if not member.fullmatch(str(step)))


def error_response(error: GatewayError) -> JSONResponse:
    # Left alone, OpenAI's SDKs retry every 5xx.
    headers = {"x-should-retry": "false"}
    if error.retry_after is not None:
        headers = {"retry-after": str(error.retry_after)}
    if error.status == 401:
        headers["www-authenticate"] = "Bearer"
    return JSONResponse(error_body(error), error.status, headers)
