"""GET /health and GET /metrics."""

import os
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from gateway.api.core.services import Services
from gateway.api.core.visit import visit
from gateway.errors import GatewayError


def routes(services: Services) -> APIRouter:
    router = APIRouter()

    @router.head("/health", include_in_schema=False)
    @router.get("/health")
    async def health(http: Request, response: Response) -> dict[str, Any]:
        """503 while the server is `starting` or `draining`."""
        response.status_code = 200 if services.status == "ok" else 503
        details = _classifier_details(services) if visit(http.scope).trusted else {}
        return {"status": services.status, **details}

    @router.get("/metrics", response_class=PlainTextResponse)
    async def metrics(http: Request) -> Response:
        if (key := visit(http.scope).key).name and "metrics" not in key.settings.permissions:
            message = 'A named key needs the permission "metrics" for this route.'
            raise GatewayError(message, 403, code="admin_key_required")
        return Response(generate_latest(services.metrics.registry), media_type=CONTENT_TYPE_LATEST)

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
