"""One HTTP request: who sent it, and the line that it leaves in the log."""

import logging
import re
import secrets
import time
from dataclasses import dataclass, field
from typing import Any

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.access.keys import Key
from gateway.api.core.services import Services
from gateway.api.core.transport.errors import error_response
from gateway.errors import GatewayError, stopping
from gateway.logs import without_message

REQUEST_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)
MAX_LOGGED_PATH = 200
PROBES = ("/health", "/metrics")  # still answered while the server drains
POLLED = (
    *("/admin/traffic", "/admin/usage", "/admin/scores", "/admin/labels/learning"),
    *("/v1/models", "/v1/sessions"),
)

logger = logging.getLogger("gateway.request")


@dataclass
class Visit:
    key: Key = field(default_factory=Key)
    end_user: str = ""
    """Known once the pipeline has the request."""
    trusted: bool = False
    manages_models: bool = False
    is_operator: bool = False
    """Whether it may use /admin."""
    received: float = field(default_factory=time.time)
    notes: dict[str, Any] = field(default_factory=dict)
    """For the log. Never a key, nor any text of a body or a query."""
    headers: dict[str, str] = field(default_factory=dict)
    """For the response, whichever way it ends."""

    @property
    def caller(self) -> str:
        return self.key.owner

    def check_manages(self, model_id: str) -> None:
        if not self.manages_models:
            message = (
                'Only the admin key, or one with the permission "models", may load and unload.'
            )
            raise GatewayError(message, 403, code="admin_key_required")
        self.key.check_model(model_id)


def visit(scope: Scope) -> Visit:
    found: Visit = scope["gateway.visit"]
    return found


class Visits:
    def __init__(self, app: ASGIApp, services: Services) -> None:
        self._app, self._services = app, services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if REQUEST_ID.fullmatch(given) else f"req_{secrets.token_hex(12)}"
        scope["gateway.visit"], started, status = Visit(), time.perf_counter(), 0

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                own = visit(scope).headers | {"x-request-id": request_id}
                MutableHeaders(scope=message).update(own)
            await send(message)

        self._services.in_flight += 1
        try:
            app = self._app
            if self._services.status == "draining" and scope["path"] not in PROBES:
                app = error_response(stopping())
            await app(scope, receive, send_with_id)
        except Exception as error:
            logger.error("%s failed: %s", request_id, without_message(error))
            if not status:
                failure = GatewayError("The server failed. Its log has the cause.", status=500)
                await error_response(failure)(scope, receive, send_with_id)
        finally:
            self._services.in_flight -= 1
            self._record(scope, request_id, status or 499, time.perf_counter() - started)

    def _record(self, scope: Scope, request_id: str, status: int, seconds: float) -> None:
        notes, route = visit(scope).notes, getattr(scope.get("route"), "path_format", "other")
        if status == 200 and route in POLLED and _is_poll(scope):
            return
        if key := visit(scope).key.label:
            notes["key"] = key
        if status == 404:
            notes["path"] = scope["path"][:MAX_LOGGED_PATH]  # it shows what a client expects
        if code := scope.get("gateway.error"):
            notes["error"] = code
        fields = {"id": request_id, "method": scope["method"], "route": route, "status": status}
        logger.info("request", extra={"fields": fields | {"ms": round(1000 * seconds, 1)} | notes})
        labels = route, status, notes.get("model", ""), notes.get("backend", "")
        self._services.metrics.requests.labels(*labels).inc()


def _is_poll(scope: Scope) -> bool:
    """An open console asks every few seconds, which would bury the log's other lines."""
    return visit(scope).is_operator and "x-gateway-poll" in Headers(scope=scope)
