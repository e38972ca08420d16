"""Ollama's routes that list and describe models, and answers to those that would change one."""

import hashlib
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import AliasChoices, Field

from gateway.api.core.bodies import Name, WireModel
from gateway.api.core.services import Services
from gateway.api.core.transport.body import JsonRoute
from gateway.api.core.visit import visit
from gateway.api.ollama.errors import PATH
from gateway.api.ollama.fields import listed_name
from gateway.config.entry import ModelEntry
from gateway.engines.adapter import ModelDetails
from gateway.errors import GatewayError
from gateway.sessions.session import Session

API_VERSION = "0.12.11"  # Ollama's. Clients choose their features by it
CAPABILITIES = {"completion": "completion", "tools": "tools", "infill": "insert"}
CAPABILITIES |= {"vision": "vision", "embedding": "embedding", "reasoning": "thinking"}
LONGEST_STAY = 100 * 365 * 86_400  # stands for no end
RELOAD = "then send the server SIGHUP"
INSTEAD = {
    "pull": f"Add the model to models.json, {RELOAD}. `gateway pull NAME` downloads it.",
    "create": f"Add an entry to models.json, with its defaults and sampling, {RELOAD}.",
    "copy": f"Add the name to the entry's aliases in models.json, {RELOAD}.",
    "delete": f"Remove its entry from models.json, {RELOAD}. `gateway rm NAME` frees its files.",
    "push": "Upload the file with `hf upload`, or with Ollama itself.",
    "blobs/{digest}": f"Name the file as an entry's source in models.json, {RELOAD}.",
}


class ShowBody(WireModel):
    model: Name = Field(validation_alias=AliasChoices("model", "name"))


def routes(services: Services) -> APIRouter:
    router = APIRouter(prefix=PATH, route_class=JsonRoute, responses={"default": {"model": dict}})
    manager, started = services.manager, datetime.now(UTC)

    def is_listed(entry: ModelEntry, http: Request) -> bool:
        return not entry.is_classifier and visit(http.scope).key.may_use(entry.id)

    @router.get("/tags")
    async def ollama_tags(http: Request) -> dict[str, Any]:
        entries = [entry for entry in services.config.models if is_listed(entry, http)]
        described = zip(entries, await manager.catalogue.describe(entries), strict=True)
        return {"models": [_card(*each) | {"modified_at": started} for each in described]}

    @router.get("/ps")
    async def ollama_ps(http: Request) -> dict[str, Any]:
        loaded = (each for each in manager.sessions if each.state == "loaded")
        idle = services.config.idle_seconds
        return {"models": [_running(each, idle) for each in loaded if is_listed(each.entry, http)]}

    @router.post("/show")
    async def ollama_show(body: ShowBody, http: Request) -> dict[str, Any]:
        entry = services.config.language_model(listed_name(services.config, body.model))
        visit(http.scope).key.check_model(entry.id)
        (details,) = await manager.catalogue.describe([entry])
        card, known = _card(entry, details), details or ModelDetails()
        family, context = card["details"]["family"], known.context or entry.context
        settings = known.sampling | entry.sampling.model_dump(exclude_unset=True)
        settings |= {"num_ctx": context} if context else {}
        return {
            "modified_at": started,
            "details": card["details"],
            "capabilities": card["capabilities"],
            "parameters": "\n".join(f"{name} {value}" for name, value in settings.items()),
            "template": known.tokenizer.get("chat_template", ""),
            "model_info": {"general.architecture": family, f"{family}.context_length": context},
        }

    @router.get("/version")
    async def ollama_version() -> dict[str, str]:
        return {"version": API_VERSION, "gateway": version("gateway")}

    for name, advice in INSTEAD.items():
        methods = ["POST", "DELETE", "HEAD"]
        router.add_route(f"{PATH}/{name}", _refusing(advice), methods, include_in_schema=False)
    return router


def _refusing(advice: str) -> Callable[[Request], Awaitable[Response]]:
    async def refuse(_: Request) -> Response:
        message = f"This server's models are not changed through its API. {advice}"
        raise GatewayError(message, code="unsupported_route")

    return refuse


def _card(entry: ModelEntry, details: ModelDetails | None) -> dict[str, Any]:
    known = details or ModelDetails(capabilities=())
    family = known.architecture or "unknown"
    return {
        "name": entry.id,
        "model": entry.id,
        "size": known.memory,
        "digest": hashlib.sha256(entry.load_key.encode()).hexdigest(),
        "capabilities": [CAPABILITIES[each] for each in known.capabilities if each in CAPABILITIES],
        "details": {
            "parent_model": "",
            "format": "gguf",
            "family": family,
            "families": [family],
            "parameter_size": "",
            "quantization_level": entry.quantization or "",
        },
    }


def _running(session: Session, idle_seconds: float | None) -> dict[str, Any]:
    details = session.details
    stay = idle_seconds if session.idle_seconds is None else session.idle_seconds
    stay = LONGEST_STAY if stay is None or session.entry.preload else min(stay, LONGEST_STAY)
    expires = time.time() + stay - (time.monotonic() - session.last_used)
    return _card(session.entry, details) | {
        "expires_at": datetime.fromtimestamp(expires, UTC),
        "size_vram": details.memory - details.host_memory if details.offloaded_layers else 0,
        "context_length": details.context,
        "backend": session.backend or None,
    }
