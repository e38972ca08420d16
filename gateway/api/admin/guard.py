"""Who may use /admin, which holds other callers' text."""

from fastapi import APIRouter, Depends, Request

from gateway.api.core.keys import Keys
from gateway.api.core.transport.body import JsonRoute
from gateway.api.core.visit import visit
from gateway.errors import GatewayError


def check_admin(keys: Keys, http: Request) -> None:
    """Unlike a load, this is not open to every key where no admin key is set."""
    if keys.admin_required and visit(http.scope).admin:
        return
    message, code = "This route needs the key in GATEWAY_ADMIN_KEY", "admin_key_required"
    # `param` is what to change, so that the console can say which of three things is wrong.
    if keys.admin_required:
        is_api_key = bool(visit(http.scope).caller)
        raise GatewayError(f"{message}.", 403, None if is_api_key else "authorization", code)
    if keys.required:
        raise GatewayError(f"{message}, and the server has none.", 403, "GATEWAY_ADMIN_KEY", code)


def admin_router(keys: Keys) -> APIRouter:
    async def guard(http: Request) -> None:
        check_admin(keys, http)

    return APIRouter(prefix="/admin", route_class=JsonRoute, dependencies=[Depends(guard)])
