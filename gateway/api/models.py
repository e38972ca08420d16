"""The routes that list, load and unload models, and list engines and sessions."""

import time
from typing import Any

import msgspec
from fastapi import APIRouter

from gateway.api.provenance import provenance
from gateway.api.services import Services
from gateway.api.transport.body import JsonRoute
from gateway.api.wire.base import RequestBody
from gateway.config import ModelEntry
from gateway.sessions.session import Session


def routes(services: Services) -> APIRouter:
    manager = services.manager
    router = APIRouter(prefix="/v1", route_class=JsonRoute)
    started = int(time.time())

    def describe(entry: ModelEntry) -> dict[str, Any]:
        by_state = {session.state: session for session in manager.sessions_of(entry)}
        session = by_state.get("loaded") or by_state.get("loading") or by_state.get("unloading")
        loading = by_state.get("loading")
        return {
            "id": entry.id,
            "object": "model",
            "created": started,
            "owned_by": "gateway",
            "name": entry.name or entry.id,
            "engine": entry.engine,
            "state": session.state if session else "unloaded",
            "progress": msgspec.structs.asdict(loading.progress) if loading else None,
            "context": (session and session.details.context) or entry.context,
            "capabilities": session.details.capabilities if session else None,
        }

    @router.get("/models")
    async def list_models() -> dict[str, Any]:
        return {"object": "list", "data": [describe(entry) for entry in manager.config.models]}

    @router.get("/models/{model_id:path}")
    async def retrieve_model(model_id: str) -> dict[str, Any]:
        return describe(manager.config.entry(model_id))

    @router.post("/models/{model_id:path}/load")
    async def load_model(model_id: str, body: RequestBody | None = None) -> dict[str, Any]:
        entry = manager.config.entry(model_id)
        preferred_backend = body.preferred_backend if body else None
        session = await manager.resolve(entry, preferred_backend)
        return {**describe(entry), **provenance(session, preferred_backend)}

    @router.post("/models/{model_id:path}/unload")
    async def unload_model(model_id: str) -> dict[str, Any]:
        entry = manager.config.entry(model_id)
        await manager.unload(entry)
        return describe(entry)

    @router.get("/engines")
    async def list_engines() -> dict[str, Any]:
        return {"engines": msgspec.to_builtins(list((await manager.engines()).values()))}

    @router.get("/sessions")
    async def list_sessions() -> dict[str, Any]:
        return {"object": "list", "data": [_describe_session(each) for each in manager.sessions]}

    return router


def _describe_session(session: Session) -> dict[str, Any]:
    return {
        "model": session.entry.id,
        "engine": session.entry.engine,
        "backend": session.backend or None,
        "state": session.state,
        "pid": session.pid,
        "running": session.occupancy.running,
        "waiting": session.occupancy.waiting,
    }
