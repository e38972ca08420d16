"""Every route's way to a model. Whatever can refuse a request does so before any byte is sent."""

import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from fastapi import Request as HttpRequest

from gateway.api.images import with_images
from gateway.api.provenance import Provenance, provenance
from gateway.api.screening import prefilter
from gateway.api.services import Services
from gateway.api.timings import Stopwatch
from gateway.api.transport.disconnect import while_connected
from gateway.api.wire.generation import GenerationBody
from gateway.config import ModelEntry
from gateway.generation import ChatRequest, Delta, Finished
from gateway.moderation.prefilter import Unscored, Verdict, new_user_texts


class Envelope(Provenance):
    """What an answer and each of its chunks have in common."""

    id: str
    created: int
    model: str


@dataclass(frozen=True)
class Answering:
    envelope: Envelope
    verdict: Verdict | Unscored | None
    events: AsyncIterator[Delta | Finished]
    stopwatch: Stopwatch
    claims: AsyncExitStack
    """Closing it cancels the request. A stream takes it over, with `pop_all`."""


@asynccontextmanager
async def answering(
    services: Services,
    http: HttpRequest,
    body: GenerationBody,
    entry: ModelEntry,
    request: ChatRequest,
) -> AsyncIterator[Answering]:
    stopwatch = Stopwatch()
    async with while_connected(http), AsyncExitStack() as claims:
        verdict = await prefilter(
            services, entry, body.moderation, new_user_texts(request.messages)
        )
        if request.images:
            request = await with_images(request, services.config.image_hosts)
        session = await services.manager.resolve(entry, body.preferred_backend)
        events = await claims.enter_async_context(session.generate(request))
        envelope: Envelope = {
            "id": request.id,
            "created": int(time.time()),
            "model": entry.id,
            **provenance(session, body.preferred_backend),
        }
        yield Answering(envelope, verdict, _timed(events, stopwatch), stopwatch, claims)


async def _timed(
    events: AsyncIterator[Delta | Finished], stopwatch: Stopwatch
) -> AsyncIterator[Delta | Finished]:
    async for event in events:
        if isinstance(event, Delta):
            stopwatch.lap()
        yield event
