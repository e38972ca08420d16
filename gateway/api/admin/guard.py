"""Who may use /admin, which holds other callers' text, and with which parameters."""

from fastapi import APIRouter, Depends, Request
from fastapi.routing import APIRoute
from pydantic import BaseModel

from gateway.access.keys import Keys
from gateway.api.core.transport.body import JsonRoute
from gateway.api.core.visit import visit
from gateway.errors import GatewayError, invalid


def admin_router(keys: Keys) -> APIRouter:
    async def guard(http: Request) -> None:
        _check_admin(keys, http)
        _check_query(http)

    return APIRouter(prefix="/admin", route_class=JsonRoute, dependencies=[Depends(guard)])


def _check_admin(keys: Keys, http: Request) -> None:
    """Unlike a load, this is not open to every key where no admin key is set."""
    if visit(http.scope).is_operator:
        return
    message, code = "This route needs the key in GATEWAY_ADMIN_KEY", "admin_key_required"
    # `param` is what to change, so that the console can say which of three things is wrong.
    if keys.admin_required:
        is_api_key = bool(visit(http.scope).caller)
        raise GatewayError(f"{message}.", 403, None if is_api_key else "authorization", code)
    raise GatewayError(f"{message}, and the server has none.", 403, "GATEWAY_ADMIN_KEY", code)


def _check_query(http: Request) -> None:
    """Refuse a parameter that would be ignored, since the answer would look like what was asked."""
    known = _parameters(http.scope["route"])
    for name in http.query_params:
        if name not in known:
            cause = f"This route has no such parameter. It takes: {', '.join(known) or 'none'}"
            raise invalid(name[:256], cause, "unknown_parameter")
        if len(http.query_params.getlist(name)) > 1:
            raise invalid(name, "It is given more than once")


def _parameters(route: APIRoute) -> list[str]:
    names: list[str] = []
    for field in route.dependant.query_params:
        kind = field.field_info.annotation
        is_model = isinstance(kind, type) and issubclass(kind, BaseModel)
        names += kind.model_fields if kind and is_model else [field.alias]
    return names
