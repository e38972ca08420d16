"""The routes under /admin/keys."""

from typing import Any, Literal, NotRequired

from fastapi import APIRouter
from pydantic import Field
from typing_extensions import TypedDict

from gateway.access.settings import MOST_GRACE_SECONDS, KeyName, KeySettings, Permission
from gateway.api.admin.guard import admin_router
from gateway.api.core.paging import Deleted
from gateway.api.core.services import Services
from gateway.api.core.transport.json_response import JsonResponse
from gateway.config.entry import Section


class NewKey(KeySettings):
    name: KeyName
    adopt: str | None = Field(
        None, max_length=4096, description="A key of GATEWAY_API_KEY's, in place of a new secret."
    )


class Rotation(Section):
    grace_seconds: float = Field(0, ge=0, le=MOST_GRACE_SECONDS)


class NamedKey(TypedDict):
    object: Literal["key"]
    name: str
    created: int
    key: NotRequired[str]
    """The secret, in the one answer that makes it."""
    models: list[str] | None
    rate_limits: dict[str, Any] | None
    expires_at: float | None
    moderation: Literal["off", "score", "block"] | None
    client: str | dict[str, str] | None
    replies: dict[str, str | None] | None
    permissions: list[Permission]


class NamedKeys(TypedDict):
    object: Literal["list"]
    data: list[NamedKey]
    variables: dict[str, str]
    """The variable that holds each key without a name, by the key's fingerprint."""


def routes(services: Services) -> APIRouter:
    router, keys = admin_router(services.keys), services.keys

    @router.post("/keys", response_model=NamedKey)
    async def create_key(body: NewKey) -> JsonResponse:
        """The first one makes the server need a key from then on."""
        if body.adopt is not None:
            await keys.adopt(body.name, body.adopt, body, services.config)
            return JsonResponse(keys.describe(body.name))
        secret = await keys.create(body.name, body, services.config)
        return JsonResponse(keys.describe(body.name) | {"key": secret})

    @router.get("/keys", response_model=NamedKeys)
    async def list_keys() -> JsonResponse:
        await keys.reload()
        return JsonResponse(
            {"object": "list", "data": keys.described(), "variables": keys.variables()}
        )

    @router.get("/keys/{name}", response_model=NamedKey)
    async def retrieve_key(name: str) -> JsonResponse:
        await keys.reload()
        return JsonResponse(keys.describe(name))

    @router.patch("/keys/{name}", response_model=NamedKey)
    async def change_key(name: str, body: KeySettings) -> JsonResponse:
        """Each field that is given is replaced. Null clears it."""
        await keys.change(name, body, services.config)
        return JsonResponse(keys.describe(name))

    @router.post("/keys/{name}/rotate", response_model=NamedKey)
    async def rotate_key(name: str, body: Rotation | None = None) -> JsonResponse:
        secret = await keys.rotate(name, body.grace_seconds if body else 0)
        return JsonResponse(keys.describe(name) | {"key": secret})

    @router.delete("/keys/{name}")
    async def revoke_key(name: str) -> Deleted:
        await keys.revoke(name)
        return {"object": "key.deleted", "id": name, "deleted": True}

    return router
