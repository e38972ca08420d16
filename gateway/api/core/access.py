"""Who may call: holders of a key, or without keys, anything but a proxy or a foreign web page."""

import ipaddress
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import product

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.access.keys import Key
from gateway.api.core.services import Services
from gateway.api.core.transport.errors import error_response
from gateway.api.core.visit import visit
from gateway.config.settings import Config
from gateway.errors import GatewayError

# No one can register these. The last two are how a container reaches its host.
LOCAL_NAMES = ("localhost", "host.docker.internal", "host.containers.internal")
PROXY_HEADER = re.compile(
    r"forwarded|via|cdn-loop|x-(original-)?forwarded(-.+)?|x-real-ip|(.+-)?(client|connecting)-ip"
    r"|x-envoy-external-address|tailscale-.+"
)


class Access:
    def __init__(self, app: ASGIApp, services: Services, is_public: Callable[[str], bool]) -> None:
        self._app, self._services, self._is_public = app, services, is_public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            try:
                if not self._services.has_opened_store:  # an app that is mounted has no lifespan
                    await self._services.open_store()
                self._admit(scope, Headers(scope=scope))
            except GatewayError as error:
                app = error_response(error)
        await app(scope, receive, send)

    def _admit(self, scope: Scope, headers: Headers) -> None:
        keys, this = self._services.keys, visit(scope)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        is_public = path == "/health" or self._is_public(path)
        try:
            key = self._identify(headers)
        except GatewayError:
            if not is_public:
                raise
            key = None
        is_admin = bool(key and key.is_admin)
        this.trusted = bool(key) or not keys.required
        this.is_operator = is_admin or not (keys.required or keys.admin_required)
        if key and key.name:
            this.manages_models = "models" in key.settings.permissions
        else:
            this.manages_models = is_admin or not keys.admin_required
        if not keys.required:
            if not (self._services.allow_unauthenticated or is_admin):
                _refuse_proxied(headers, scope)
            _refuse_foreign(headers, self._services.config)
        elif key:
            this.key = key
        elif not is_public:
            message = (
                "This server needs a valid API key, "
                "sent as `Authorization: Bearer KEY` or `x-api-key: KEY`."
            )
            raise GatewayError(message, 401, code="invalid_api_key")

    def _identify(self, headers: Headers) -> Key | None:
        keys = self._services.keys
        scheme, _, bearer = headers.get("authorization", "").encode("latin-1").partition(b" ")
        key = keys.identify(bearer) if scheme.lower() == b"bearer" else None
        # Anthropic's clients may send both, and a placeholder in either.
        return key or keys.identify(headers.get("x-api-key", "").encode("latin-1"))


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


def _refuse_proxied(headers: Headers, scope: Scope) -> None:
    """A server that listens on loopback is as public as the proxy in front of it."""
    sign = next(filter(PROXY_HEADER.fullmatch, headers), None)
    named, reached = _address(_host_name(headers)), _address((scope.get("server") or [""])[0])
    if named and named.is_global and reached and reached.is_loopback:
        sign = "host"
    if sign:
        message = (
            f"This request came through a proxy, as its header {sign[:256]!r} shows, and the "
            "server has no API key. Set GATEWAY_API_KEY, or pass --allow-unauthenticated."
        )
        raise GatewayError(message, 403, code="proxy_not_allowed")


def _refuse_foreign(headers: Headers, config: Config) -> None:
    host, name = headers.get("host", "localhost").lower(), _host_name(headers)
    # A web page can point its own name at this machine, but cannot make an address its own.
    if not (_address(name) or name in LOCAL_NAMES or {name, host} & set(config.allowed_hosts)):
        message = f"The host {name[:256]!r} is not in allowed_hosts, and the server has no API key."
        raise GatewayError(message, 403, code="host_not_allowed")
    origin = headers.get("origin")
    if origin and origin.lower().partition("://")[2] != host and not _is_listed(origin, config):
        message = f"The origin {origin[:256]!r} is not in cors_origins."
        raise GatewayError(message, 403, code="origin_not_allowed")


def _host_name(headers: Headers) -> str:
    host = headers.get("host", "localhost").lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(name)
    return None
