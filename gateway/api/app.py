"""Assembles the application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from gateway.api import chat, models
from gateway.api.errors import ERROR_RESPONSES, handle_errors
from gateway.config import Config
from gateway.engines.registry import check_engines
from gateway.sessions.manager import SessionManager


def build_app(config: Config) -> FastAPI:
    check_engines(config)
    manager = SessionManager(config)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await manager.close()

    app = FastAPI(
        title="gateway", version=version("gateway"), lifespan=lifespan, responses=ERROR_RESPONSES
    )
    handle_errors(app)
    app.include_router(chat.routes(manager))
    app.include_router(models.routes(manager))

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    return app
