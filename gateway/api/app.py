"""Assembles the application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from gateway.api import completions, embeddings, models, moderation, playground, tokens
from gateway.api.chat import route as chat
from gateway.api.chat import stored
from gateway.api.operating import health
from gateway.api.operating.access import Access, Cors
from gateway.api.operating.visit import Visits
from gateway.api.responses import route as responses
from gateway.api.services import Services
from gateway.api.transport.errors import ERROR_RESPONSES, handle_errors

MODULES = chat, stored, responses, completions, embeddings, tokens, moderation, models, health


def build_app(services: Services) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        try:
            await services.start()
            yield
        finally:
            await services.close()

    app = FastAPI(
        title="gateway",
        version=version("gateway"),
        lifespan=lifespan,
        responses=ERROR_RESPONSES,
        redoc_url=None,
    )
    handle_errors(app)
    for module in MODULES:
        app.include_router(module.routes(services))
    app.include_router(playground.routes())
    for middleware in (Access, Cors, Visits):  # the last is the outermost
        app.add_middleware(middleware, services=services)
    return app
