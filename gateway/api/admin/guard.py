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
    if keys.required or keys.admin_required:
        message = "This route needs the key in GATEWAY_ADMIN_KEY"
        message += "." if keys.admin_required else ", and the server has none."
        raise GatewayError(message, 403, code="admin_key_required")


def admin_router(keys: Keys) -> APIRouter:
    async def guard(http: Request) -> None:
        check_admin(keys, http)

    return APIRouter(prefix="/admin", route_class=JsonRoute, dependencies=[Depends(guard)])
