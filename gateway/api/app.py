"""Assembles the application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from gateway.api import health, models, moderation
from gateway.api.chat import route as chat
from gateway.api.services import Services
from gateway.api.transport.errors import ERROR_RESPONSES, handle_errors


def build_app(services: Services) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        try:
            await services.start()
            yield
        finally:
            await services.close()

    app = FastAPI(
        title="gateway", version=version("gateway"), lifespan=lifespan, responses=ERROR_RESPONSES
    )
    handle_errors(app)
    for module in (chat, models, moderation, health):
        app.include_router(module.routes(services))
    return app
