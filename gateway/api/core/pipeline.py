"""Every route's way to a model. Whatever can refuse a request does so before any byte is sent."""

import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar

from fastapi import Request as HttpRequest
from msgspec.structs import replace

from gateway.api.core.bodies import RequestBody
from gateway.api.core.images import with_images
from gateway.api.core.provenance import Provenance, provenance
from gateway.api.core.services import Services
from gateway.api.core.timings import Stopwatch
from gateway.api.core.transport.disconnect import while_connected
from gateway.api.core.visit import Visit, visit
from gateway.api.openai.wire.generation import ScreenedBody
from gateway.chat.length import check_characters
from gateway.config.entry import DEFAULT_CONTEXT, ModelEntry
from gateway.errors import GatewayError
from gateway.moderation.prefilter import Unscored, Verdict, new_user_texts, policies
from gateway.neutral.events import Delta, Detokenized, Ending, Finished
from gateway.neutral.requests import (
    ChatRequest,
    DetokenizeRequest,
    EmbedRequest,
    Request,
    TextRequest,
)
from gateway.sessions.session import Session

Result = TypeVar("Result", bound=Ending)
Events = AsyncIterator[Delta | Finished]


class Envelope(Provenance):
    """What an answer and each of its chunks have in common."""

    id: str
    created: int
    model: str


@dataclass(frozen=True)
class Answering:
    envelope: Envelope
    verdict: Verdict | Unscored | None
    events: Events
    stopwatch: Stopwatch
    claims: AsyncExitStack
    """Closing it cancels the request. A stream takes it over, with `pop_all`."""


class Call:
    """One HTTP request's use of one model."""

    def __init__(
        self, services: Services, http: HttpRequest, body: RequestBody, entry: ModelEntry
    ) -> None:
        self._services, self._http, self._body, self._entry = services, http, body, entry
        self._visit: Visit = visit(http.scope)
        self._visit.notes["model"] = entry.id
        self._most_tokens = entry.context or DEFAULT_CONTEXT
        self.stopwatch = Stopwatch()
        self.verdict: Verdict | Unscored | None = None

    @asynccontextmanager
    async def session(self) -> AsyncIterator[tuple[Session, Provenance]]:
        preferred = self._body.preferred_backend
        async with self._services.manager.use(self._entry, preferred) as session:
            origin = provenance(session, preferred)
            self._visit.notes["backend"] = origin["backend"]
            yield session, origin

    async def ask(self, request: Request, kind: type[Result]) -> tuple[Result, Provenance]:
        async with while_connected(self._http):
            request = await self._admitted(request)
            async with self.session() as (session, origin):
                return await session.ask(request, kind), origin

    @asynccontextmanager
    async def generate(self, request: Request, **fields: str) -> AsyncIterator[Answering]:
        """`fields` are this route's own names for those of chat that an error may name."""
        async with while_connected(self._http), AsyncExitStack() as claims:
            try:
                request = await self._admitted(request)
                async with self.session() as (session, origin):
                    events = await claims.enter_async_context(session.generate(request))
            except GatewayError as error:
                error.param = fields.get(error.param or "", error.param)
                raise
            created, model = int(time.time()), self._entry.id
            envelope: Envelope = {"id": request.id, "created": created, "model": model, **origin}
            events = self._observed(events, origin["backend"])
            yield Answering(envelope, self.verdict, events, self.stopwatch, claims)

    async def _admitted(self, request: Request) -> Request:
        request = replace(request, caller=self._visit.caller)
        config, body = self._services.config, self._body
        if isinstance(request, ChatRequest):
            check_characters(request.characters, self._most_tokens)
        if isinstance(body, ScreenedBody):
            asked = body.moderation.to_policy(config) if body.moderation else None
            for policy in policies(config, asked):
                texts, param = await self._user_texts(request)
                prefilter = self._services.prefilter
                verdict = await prefilter.screen(policy, texts, request.caller, param)
                if not (isinstance(self.verdict, Verdict) and self.verdict.flagged):
                    self.verdict = verdict  # a request's own classifier cannot clear a flag
        if isinstance(request, ChatRequest) and request.images:
            request = await with_images(request, config.image_hosts)
        return request

    async def _user_texts(self, request: Request) -> tuple[list[str], str]:
        if isinstance(request, ChatRequest):
            return new_user_texts(request.messages), "messages"
        assert isinstance(request, TextRequest | EmbedRequest)
        given, param = (
            (request.prompts, "prompt")
            if isinstance(request, TextRequest)
            else (request.inputs, "input")
        )
        check_characters(max(map(len, given)), self._most_tokens, param)
        if lists := [each for each in given if isinstance(each, list)]:  # an ad may come as ids
            reading = DetokenizeRequest(id=request.id, token_lists=lists, param=param)
            async with self.session() as (session, _):
                spelled = await session.ask(replace(reading, caller=request.caller), Detokenized)
            return spelled.texts, param
        return [each for each in given if isinstance(each, str)], param

    async def _observed(self, events: Events, backend: str) -> Events:
        metrics, place = self._services.metrics, (self._entry.id, backend)
        waits, between = metrics.first_token.labels(*place), metrics.between_tokens.labels(*place)
        try:
            async for event in events:
                if isinstance(event, Finished):
                    metrics.count(event, *place)
                    for name in ("prompt_tokens", "cached_tokens", "completion_tokens"):
                        self._visit.notes[name] = getattr(event, name)
                elif (seconds := self.stopwatch.lap(timed=event.choice == 0)) is not None:
                    waits.observe(seconds)
                    waits = between
                yield event
        except GatewayError as error:
            self._visit.notes["error"] = error.code
            raise


def by_choice(events: list[Delta | Finished]) -> tuple[list[list[Delta]], Finished]:
    """A whole answer's events as each choice's deltas, and the totals."""
    choices: dict[int, list[Delta]] = {}
    for event in events:
        if isinstance(event, Delta):
            choices.setdefault(event.choice, []).append(event)
    assert isinstance(events[-1], Finished)
    return [choices[index] for index in sorted(choices)], events[-1]
