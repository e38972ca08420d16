"""GET /health."""

import os
from typing import Any

from fastapi import APIRouter

from gateway.api.services import Services


def routes(services: Services) -> APIRouter:
    router = APIRouter()

    @router.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ok", **_classifier_details(services)}

    return router


def _classifier_details(services: Services) -> dict[str, Any]:
    """What laya-ad's clients read, for the classifier behind /predict."""
    if not any(entry.is_classifier for entry in services.config.models):
        return {}
    entry = services.config.classifier(None)
    details = {"pid": os.getpid(), "model": entry.id, "labels": ["ad", "normal"]}
    for session in services.manager.sessions_of(entry):
        details |= session.details.settings
    return details
