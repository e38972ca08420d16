"""Assembles the application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from gateway.api.admin import answers, health, keys, labels, models, reviews, usage, users
from gateway.api.anthropic import route as messages
from gateway.api.anthropic.errors import MessagesErrors
from gateway.api.core.access import Access, Cors
from gateway.api.core.pipeline import Pipeline
from gateway.api.core.services import Services
from gateway.api.core.transport.errors import ERROR_RESPONSES, handle_errors
from gateway.api.core.visit import Visits
from gateway.api.ollama import generation as ollama
from gateway.api.ollama import models as ollama_models
from gateway.api.ollama.errors import OllamaErrors
from gateway.api.openai import completions, embeddings, moderations, rerank, tokens
from gateway.api.openai.chat import route as chat
from gateway.api.openai.chat import stored
from gateway.api.openai.responses import route as responses
from gateway.api.pages import files
from gateway.api.pages.schema import complete_schema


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
        docs_url=None,  # FastAPI's own page loads its scripts from another host
        redoc_url=None,
    )
    handle_errors(app)
    complete_schema(app)
    pipeline = Pipeline(services)
    for router in (
        chat.routes(pipeline, services.store),
        stored.routes(services.store),
        responses.routes(pipeline, services.store),
        messages.routes(pipeline),
        ollama.routes(pipeline),
        ollama_models.routes(services),
        completions.routes(pipeline),
        embeddings.routes(pipeline),
        rerank.routes(pipeline),
        tokens.routes(pipeline),
        moderations.routes(pipeline),
        models.routes(services),
        labels.routes(services),
        reviews.routes(services),
        usage.routes(services),
        keys.routes(services),
        users.routes(services),
        answers.routes(services),
        health.routes(services),
        files.routes(),
    ):
        app.include_router(router)
    app.add_middleware(Access, services=services, is_public=files.is_public)
    for middleware in (Cors, Visits):  # the last is the outermost
        app.add_middleware(middleware, services=services)
    app.add_middleware(MessagesErrors)
    app.add_middleware(OllamaErrors)
    return app
