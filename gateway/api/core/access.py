"""Who may call: holders of a key, or without keys, anything but a foreign web page."""

import ipaddress
from collections.abc import Callable
from contextlib import suppress
from itertools import product

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.api.core.services import Services
from gateway.api.core.transport.errors import error_response
from gateway.api.core.visit import visit
from gateway.config.settings import Config
from gateway.errors import GatewayError


class Access:
    def __init__(self, app: ASGIApp, services: Services, is_public: Callable[[str], bool]) -> None:
        self._app, self._services, self._is_public = app, services, is_public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            try:
                self._admit(scope, Headers(scope=scope))
            except GatewayError as error:
                app = error_response(error)
        await app(scope, receive, send)

    def _admit(self, scope: Scope, headers: Headers) -> None:
        keys, this = self._services.keys, visit(scope)
        scheme, _, bearer = headers.get("authorization", "").encode("latin-1").partition(b" ")
        caller, admin = keys.identify(bearer if scheme.lower() == b"bearer" else b"")
        if not caller:  # Anthropic's clients may send both, and a placeholder in either
            caller, admin = keys.identify(headers.get("x-api-key", "").encode("latin-1"))
        this.trusted = bool(caller) or not keys.required
        this.admin = admin or (this.trusted and not keys.admin_required)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if not keys.required:
            _refuse_foreign(headers, self._services.config)
        elif caller:
            this.caller = caller
        elif path != "/health" and not self._is_public(path):
            message = (
                "This server needs a valid API key, "
                "sent as `Authorization: Bearer KEY` or `x-api-key: KEY`."
            )
            raise GatewayError(message, 401, code="invalid_api_key")


class Cors(CORSMiddleware):
    """Starlette's, on the origins that the configuration lists at the moment."""

    def __init__(self, app: ASGIApp, services: Services) -> None:
        exposed = ["x-request-id", "request-id", "retry-after", "x-should-retry"]
        for part, unit in product(("limit", "remaining", "reset"), ("requests", "tokens")):
            exposed.append(f"x-ratelimit-{part}-{unit}")
        super().__init__(app, allow_methods=["*"], allow_headers=["*"], expose_headers=exposed)
        self._services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handle = super().__call__ if self._services.config.cors_origins else self.app
        await handle(scope, receive, send)

    def is_allowed_origin(self, origin: str) -> bool:
        return _is_listed(origin, self._services.config)


def _is_listed(origin: str, config: Config) -> bool:
    return bool({"*", origin.lower()} & set(config.cors_origins))


def _refuse_foreign(headers: Headers, config: Config) -> None:
    host = headers.get("host", "localhost").lower()
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if not (_is_address(name) or name == "localhost" or {name, host} & set(config.allowed_hosts)):
        message = f"The host {name[:256]!r} is not in allowed_hosts, and the server has no API key."
        raise GatewayError(message, 403, code="host_not_allowed")
    origin = headers.get("origin")
    if origin and origin.lower().partition("://")[2] != host and not _is_listed(origin, config):
        message = f"The origin {origin[:256]!r} is not in cors_origins."
        raise GatewayError(message, 403, code="origin_not_allowed")


def _is_address(name: str) -> bool:
    """A web page can point its own name at this machine, but cannot make an address its own."""
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return False
