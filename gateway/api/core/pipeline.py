"""Every route's one way to a model. Whatever can refuse a request does so before any byte is sent.

It screens every request that it takes. A route gets no session, so it has no way round.
"""

import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TypeVar

from fastapi import Request as HttpRequest

from gateway.access.demand import Demand
from gateway.api.core.answers import Answered, Answering, Envelope
from gateway.api.core.context_advice import ContextAdvice
from gateway.api.core.defaults import with_sampling
from gateway.api.core.logprobs import within_bound
from gateway.api.core.options import Options
from gateway.api.core.passage import Passage, chat_of
from gateway.api.core.provenance import Provenance, shortened
from gateway.api.core.replies import replying, takes_any_text
from gateway.api.core.services import Services
from gateway.api.core.transport.disconnect import while_connected
from gateway.api.core.visit import visit
from gateway.chat.length import TOO_LONG
from gateway.config.entry import ModelEntry
from gateway.config.settings import Config, Moderation
from gateway.errors import GatewayError
from gateway.moderation.verdicts import Verdict
from gateway.neutral.events import Ending
from gateway.neutral.requests import (
    ChatRequest,
    Request,
    TextRequest,
)

Result = TypeVar("Result", bound=Ending)


class Pipeline:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._advice = ContextAdvice()

    @property
    def config(self) -> Config:
        return self._services.config

    async def model_for(
        self, http: HttpRequest, model_id: str | None, capability: str
    ) -> ModelEntry:
        """Return the named model, or else the first suitable one that the caller's key may use."""
        config = (
            self.config if model_id is not None else visit(http.scope).key.narrowed(self.config)
        )
        return await self._services.manager.catalogue.model_for(config, model_id, capability)

    def context_of(self, entry: ModelEntry) -> int | None:
        return self._services.manager.catalogue.known(entry).context

    def tokenizer_of(self, entry: ModelEntry) -> dict[str, str]:
        return self._services.manager.catalogue.known(entry).tokenizer

    @asynccontextmanager
    async def generate(
        self,
        http: HttpRequest,
        entry: ModelEntry,
        request: ChatRequest | TextRequest,
        options: Options,
    ) -> AsyncIterator[Answering]:
        """Enter once the engine has accepted the request. Leaving early cancels it."""
        passage = Passage(self._services, http, entry, options, request)
        async with AsyncExitStack() as stack:
            try:
                generating = self._generate(http, entry, request, options, passage)
                answer = await stack.enter_async_context(generating)
            except GatewayError as error:
                if error.code == TOO_LONG:
                    known = self._services.manager.catalogue.known(entry)
                    self._advice.give(entry, known, error.message)
                text = passage.replies.get(error.code or "")
                if not (text and takes_any_text(request)):
                    raise
                visit(http.scope).notes["refused"] = error.code
                preferred = options.preferred_backend
                answer = replying(request, entry.id, preferred, error, text, passage.verdict)
            yield answer

    @asynccontextmanager
    async def _generate(
        self,
        http: HttpRequest,
        entry: ModelEntry,
        request: ChatRequest | TextRequest,
        options: Options,
        passage: Passage,
    ) -> AsyncIterator[Answering]:
        async with while_connected(http), AsyncExitStack() as claims:
            claims.enter_context(passage.meter)
            async with passage.to_session(request) as (admitted, session, origin):
                assert isinstance(admitted, ChatRequest | TextRequest)
                admitted = with_sampling(admitted, entry, session.details)
                exchange = session.generate(admitted, passage.meter.charge_prompts)
                accepted, events = await claims.enter_async_context(exchange)
            if passage.asked_truncation:
                origin["meta"]["truncated_messages"] = accepted.truncated_messages
            _note_ignored(origin, options, admitted, accepted.ignored)
            created = int(time.time())
            envelope: Envelope = {"id": request.id, "created": created, "model": entry.id, **origin}
            events = passage.meter.observe(events)
            if options.holds_answer:
                events = within_bound(events)
            yield Answering(
                envelope=envelope,
                sampling=admitted.sampling,
                prompt_tokens=accepted.prompt_tokens,
                verdict=passage.verdict,
                events=events,
                stopwatch=passage.meter.stopwatch,
                claims=claims,
            )

    async def ask(
        self,
        http: HttpRequest,
        entry: ModelEntry,
        request: Request,
        options: Options,
        kind: type[Result],
    ) -> Answered[Result]:
        """Run a request that is answered in one event."""
        passage = Passage(self._services, http, entry, options, request)
        with passage.meter:
            async with (
                while_connected(http),
                passage.to_session(request) as (admitted, session, origin),
            ):
                result = await session.ask(admitted, kind, passage.meter.charge_prompts)
            passage.meter.note_ending(result)
        _note_ignored(origin, options, admitted, [])
        return Answered(result, origin, passage.verdict, passage.meter.stopwatch)

    async def load(self, http: HttpRequest, entry: ModelEntry, options: Options) -> Provenance:
        """Load the model, as any request to it would."""
        passage = Passage(self._services, http, entry, options, None)
        with passage.meter as meter:
            await meter.admit(Demand())
            async with while_connected(http), passage.session() as (_, origin):
                return origin

    async def unload(self, http: HttpRequest, entry: ModelEntry) -> None:
        visit(http.scope).check_manages(entry.id)
        await self._services.manager.unload(entry)

    async def classify(
        self, http: HttpRequest, entry: ModelEntry, texts: list[str], options: Options
    ) -> Answered[Verdict]:
        passage = Passage(self._services, http, entry, options, None)
        sample = self.config.moderation.review_sample if self.config.moderation else 0
        policy = Moderation(model=entry.id, threshold=self.config.threshold)
        policy = policy.model_copy(update={"review_sample": sample})
        with passage.meter as meter:
            await meter.admit(Demand())
            async with while_connected(http), passage.session() as (session, origin):
                verdict = await self._services.moderator.judge(
                    session, policy, texts, passage.caller, visit(http.scope).received
                )
            meter.note_verdict(verdict)
        return Answered(verdict, origin, None, passage.meter.stopwatch)


def _note_ignored(
    origin: Provenance, options: Options, request: Request, by_engine: list[str]
) -> None:
    in_messages = chat.ignored if (chat := chat_of(request)) else []
    renamed = [options.field_names.get(name, name) for name in by_engine]
    by_session = origin["meta"].get("ignored", [])
    if ignored := shortened([*options.ignored, *by_session, *in_messages, *renamed]):
        origin["meta"]["ignored"] = ignored
