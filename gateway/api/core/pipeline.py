"""Every route's one way to a model. Whatever can refuse a request does so before any byte is sent.

It screens every request that it takes. A route gets no session, so it has no way round.
"""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from fastapi import Request as HttpRequest
from msgspec.structs import replace

from gateway.access.demand import Demand
from gateway.api.core.answers import Answered, Answering, Envelope
from gateway.api.core.defaults import asks_truncation, with_defaults, with_sampling
from gateway.api.core.images import ImageReader
from gateway.api.core.logprobs import check_logprobs, within_bound
from gateway.api.core.meter import Meter
from gateway.api.core.provenance import Provenance, provenance, shortened
from gateway.api.core.services import Services
from gateway.api.core.transport.disconnect import while_connected
from gateway.api.core.transport.intake import intake_of
from gateway.api.core.visit import visit
from gateway.chat.length import check_characters
from gateway.chat.truncation.turns import shortened_for
from gateway.config.entry import DEFAULT_CONTEXT, ModelEntry
from gateway.config.settings import Config, Moderation
from gateway.config.traits import engine_traits
from gateway.errors import GatewayError
from gateway.moderation.reading import UserInput, speakers, user_input, without_names
from gateway.moderation.verdicts import AskedPolicy, Unscored, Verdict, never_blocking, policies
from gateway.neutral.caller import Caller
from gateway.neutral.events import Detokenized, Ending, Finished
from gateway.neutral.requests import (
    ChatRequest,
    DetokenizeRequest,
    Image,
    Request,
    TextRequest,
    TokenizeRequest,
)
from gateway.sessions.session import Session
from gateway.storage.ids import new_id

Result = TypeVar("Result", bound=Ending)


@dataclass(frozen=True)
class Options:
    """What a caller asks of the server, where a request is what it asks of the model."""

    preferred_backend: str | None = None
    end_user: str = ""
    moderation: AskedPolicy | None = None
    holds_answer: bool = True
    """Whether the route keeps all of the answer's events, where a stream lets each go."""
    field_names: Mapping[str, str] = field(default_factory=dict)
    """The route's own names for those of chat's fields that an error may name."""
    ignored: tuple[str, ...] = ()
    """The hints that the route itself has left out, as field paths."""

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        try:
            yield
        except GatewayError as error:
            if name := self.field_names.get(error.param or ""):
                if error.message.startswith(f"{error.param}: "):
                    error.message = name + error.message.removeprefix(error.param or "")
                error.param = name
            raise


class Pipeline:
    def __init__(self, services: Services) -> None:
        self._services = services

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
        passage = _Passage(self._services, http, entry, options)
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
        passage = _Passage(self._services, http, entry, options)
        with passage.meter:
            async with (
                while_connected(http),
                passage.to_session(request) as (admitted, session, origin),
            ):
                result = await session.ask(admitted, kind, passage.meter.charge_prompts)
            passage.meter.note_ending(result)
        _note_ignored(origin, options, admitted, [])
        return Answered(result, origin, passage.verdict, passage.meter.stopwatch)

    async def classify(
        self, http: HttpRequest, entry: ModelEntry, texts: list[str], options: Options
    ) -> Answered[Verdict]:
        passage = _Passage(self._services, http, entry, options)
        policy = Moderation(model=entry.id, threshold=self.config.threshold)
        with passage.meter as meter:
            await meter.admit(Demand())
            async with while_connected(http), passage.session() as (session, origin):
                verdict = await self._services.moderator.judge(
                    session, policy, texts, passage.caller, visit(http.scope).received
                )
            meter.note_verdict(verdict)
        return Answered(verdict, origin, None, passage.meter.stopwatch)


class _Passage:
    """One HTTP request's way to one model."""

    def __init__(
        self, services: Services, http: HttpRequest, entry: ModelEntry, options: Options
    ) -> None:
        self._services, self._http, self._entry, self._options = services, http, entry, options
        self._context = entry.context or DEFAULT_CONTEXT
        self._known_context = services.manager.catalogue.known(entry).context or self._context
        self._visit = visit(http.scope)
        self.caller = Caller(self._visit.caller, options.end_user)
        self.meter = Meter(services, self._visit, self.caller, entry.id)
        self.verdict: Verdict | Unscored | None = None
        self.asked_truncation = False

    @asynccontextmanager
    async def to_session(
        self, request: Request
    ) -> AsyncIterator[tuple[Request, Session, Provenance]]:
        """Apply the defaults, quotas, limits and pre-filter, read images, and hold a session."""
        with self._options.naming_errors():
            request = with_defaults(request, self._entry)
            await self.meter.admit(Demand.of(request, self._known_context))
            request = replace(request, caller=self.caller.key, end_user=self.caller.user)
            droppable: list[Image] = []
            if isinstance(request, ChatRequest):
                request, droppable = self._fitted(request)
            if isinstance(request, ChatRequest | TextRequest):
                request = replace(request, received=self._visit.received)
                if self._options.holds_answer:
                    check_logprobs(request, self._context)
            request = await self._screened(request)
            images = ImageReader(self._services.config.image_hosts, self.caller, self._keep)
            request = await _in_chat(request, images.with_newest)
            async with self.session() as (session, origin):
                sees = "vision" in session.details.capabilities
                with_older = partial(images.with_older, droppable=droppable, sees=sees)
                yield await _in_chat(request, with_older), session, origin

    @asynccontextmanager
    async def session(self) -> AsyncIterator[tuple[Session, Provenance]]:
        preferred = self._options.preferred_backend
        async with self._services.manager.use(self._entry, preferred) as session:
            origin = provenance(session, preferred)
            self.meter.note_backend(origin["backend"])
            yield session, origin

    def _keep(self, size: int) -> None:
        intake_of(self._http).keep(size)

    def _fitted(self, request: ChatRequest) -> tuple[ChatRequest, list[Image]]:
        """Settle whether it is truncated, and refuse or drop what no tokenizer could make fit."""
        self.asked_truncation = asks_truncation(self._entry, request.truncation)
        if self.asked_truncation and engine_traits(self._entry.engine).truncates:
            return shortened_for(self._context, replace(request, truncation="auto"))
        check_characters(request.characters, self._context)
        return replace(request, truncation="disabled"), []

    async def _screened(self, request: Request) -> Request:
        """Refuse an ad, and return any other request without the speakers' names that are ads."""
        of_key = self._visit.key.settings.moderation
        applying = policies(self._services.config, self._options.moderation, of_key)
        if self.meter.standing.is_trusted:
            applying = never_blocking(applying)
        if not applying or not (given := user_input(request)):
            return request
        given.check_lengths(self._context)
        if given.may_outgrow(self._known_context):
            await self._check_fit(request)
        moderator, texts = self._services.moderator, await self._spelled(given)
        decision = await moderator.screen(applying, texts, given, self.caller, self._visit.received)
        self.verdict = decision.outcome
        self.meter.note_verdict(decision.outcome)
        if decision.refusal:
            raise decision.refusal
        if not isinstance(request, ChatRequest):
            return request
        ads = await moderator.blocked_names(applying, speakers(request), self.caller)
        return without_names(request, ads) if ads else request

    async def _check_fit(self, request: Request) -> None:
        """A long text costs far more to screen than to tokenize, so it must first fit."""
        if isinstance(request, ChatRequest):  # its images are not read yet
            messages = [replace(message, images=[]) for message in request.messages]
            request = replace(request, messages=messages)
        async with self.session() as (session, _):
            await session.ask(replace(request, id=new_id(""), dry_run=True), Finished)

    async def _spelled(self, given: UserInput) -> list[str]:
        """Turn token ids into text, since an ad may come as ids."""
        texts = given.readable(self._known_context)
        if not (lists := [each for each in texts if isinstance(each, list)]):
            return [each for each in texts if isinstance(each, str)]
        request = DetokenizeRequest(
            id=new_id(""),
            caller=self.caller.key,
            end_user=self.caller.user,
            token_lists=lists,
            param=given.param,
        )
        async with self.session() as (session, _):
            spelled = iter((await session.ask(request, Detokenized)).texts)
        return [each if isinstance(each, str) else next(spelled) for each in texts]


def _chat_of(request: Request) -> ChatRequest | None:
    chat = request.source if isinstance(request, TokenizeRequest) else request
    return chat if isinstance(chat, ChatRequest) else None


def _note_ignored(
    origin: Provenance, options: Options, request: Request, by_engine: list[str]
) -> None:
    in_messages = chat.ignored if (chat := _chat_of(request)) else []
    renamed = [options.field_names.get(name, name) for name in by_engine]
    if ignored := shortened([*options.ignored, *in_messages, *renamed]):
        origin["meta"]["ignored"] = ignored


async def _in_chat(
    request: Request, read: Callable[[ChatRequest], Awaitable[ChatRequest]]
) -> Request:
    """Read the images of the conversation that a request is, or has."""
    if not ((chat := _chat_of(request)) and chat.images):
        return request
    chat = await read(replace(chat, caller=request.caller, end_user=request.end_user))
    return replace(request, source=chat) if isinstance(request, TokenizeRequest) else chat
