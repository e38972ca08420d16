"""The routes that list, load and unload models, and list engines and sessions."""

import time
from typing import Any, Literal, NotRequired

import msgspec
from fastapi import APIRouter, Request
from typing_extensions import TypedDict

from gateway.api.core.bodies import RequestBody
from gateway.api.core.provenance import Provenance, provenance
from gateway.api.core.services import Services
from gateway.api.core.transport.body import JsonRoute
from gateway.api.core.visit import visit
from gateway.config.entry import ModelEntry
from gateway.engines.adapter import ModelDetails
from gateway.sessions.catalogue import main_capability
from gateway.sessions.session import Session


class ModelCard(TypedDict):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    name: str
    aliases: list[str]
    engine: str
    state: Literal["unloaded", "loading", "loaded", "unloading"]
    progress: dict[str, Any] | None
    context: int | None
    kind: str
    capabilities: list[str] | None
    family: str | None
    tool_format: str | None
    memory: int | None
    error: str | None


class Models(TypedDict):
    object: Literal["list"]
    data: list[ModelCard]
    default_model: str | None


class LoadedModel(ModelCard, Provenance):
    pass


class Engine(TypedDict):
    name: str
    backends: list[str]
    error: NotRequired[str]


class Engines(TypedDict):
    engines: list[Engine]


class SessionState(TypedDict):
    model: str
    engine: str
    backend: str | None
    state: str
    pid: int | None
    running: int
    waiting: int


class Sessions(TypedDict):
    object: Literal["list"]
    data: list[SessionState]


def routes(services: Services) -> APIRouter:
    manager = services.manager
    router = APIRouter(prefix="/v1", route_class=JsonRoute)
    started = int(time.time())

    def model(entry: ModelEntry, details: ModelDetails | None) -> ModelCard:
        by_state = {session.state: session for session in manager.sessions_of(entry)}
        session = by_state.get("loaded") or by_state.get("loading") or by_state.get("unloading")
        loading = by_state.get("loading")
        if error := manager.load_error(entry) or manager.catalogue.refusal(entry):
            details = None
        return {
            "id": entry.id,
            "object": "model",
            "created": started,
            "owned_by": "gateway",
            "name": entry.name or entry.id,
            "aliases": entry.aliases,
            "engine": entry.engine,
            "state": session.state if session else "unloaded",
            "progress": msgspec.structs.asdict(loading.progress) if loading else None,
            "context": (details and details.context) or entry.context,
            "kind": main_capability(entry, details),
            "capabilities": list(details.capabilities) if details else None,
            "family": details.family if details else None,
            "tool_format": details.tool_format if details else None,
            "memory": (details and details.memory) or None,
            "error": error,
        }

    def administered(model_id: str, http: Request) -> ModelEntry:
        entry = manager.config.entry(model_id)
        visit(http.scope).check_manages(entry.id)
        return entry

    def usable(model_id: str, http: Request) -> ModelEntry:
        entry = manager.config.entry(model_id)
        visit(http.scope).key.check_model(entry.id)
        return entry

    @router.get("/models")
    async def list_models(http: Request) -> Models:
        key = visit(http.scope).key
        entries = [entry for entry in manager.config.models if key.may_use(entry.id)]
        details = await manager.catalogue.describe(entries)
        data = list(map(model, entries, details))
        return {
            "object": "list",
            "data": data,
            "default_model": key.narrowed(manager.config).default_model,
        }

    @router.get("/models/{model_id:path}")
    async def retrieve_model(model_id: str, http: Request) -> ModelCard:
        entry = usable(model_id, http)
        return model(entry, *await manager.catalogue.describe([entry]))

    @router.post("/models/{model_id:path}/load")
    async def load_model(
        model_id: str, http: Request, body: RequestBody | None = None
    ) -> LoadedModel:
        entry = administered(model_id, http)
        manager.forgive(entry)
        preferred, notes = body.preferred_backend if body else None, visit(http.scope).notes
        notes["model"] = entry.id
        async with manager.use(entry, preferred) as session:
            origin = provenance(session, preferred)
            notes["backend"] = origin["backend"]
            return {**model(entry, session.details), **origin}

    @router.post("/models/{model_id:path}/unload")
    async def unload_model(model_id: str, http: Request) -> ModelCard:
        await manager.unload(administered(model_id, http))
        return await retrieve_model(model_id, http)

    @router.get("/engines")
    async def list_engines() -> Engines:
        return {"engines": msgspec.to_builtins(list((await manager.catalogue.engines()).values()))}

    @router.get("/sessions")
    async def list_sessions(http: Request) -> Sessions:
        shown = [each for each in manager.sessions if visit(http.scope).key.may_use(each.entry.id)]
        data = [_describe_session(session) for session in shown if session.resident]
        return {"object": "list", "data": data}

    return router


def _describe_session(session: Session) -> SessionState:
    return {
        "model": session.entry.id,
        "engine": session.entry.engine,
        "backend": session.backend or None,
        "state": session.state,
        "pid": session.pid,
        "running": session.occupancy.running,
        "waiting": session.occupancy.waiting,
    }
