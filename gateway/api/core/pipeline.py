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

from gateway.api.core.answers import Answered, Answering, Envelope
from gateway.api.core.defaults import truncates, with_defaults, with_sampling
from gateway.api.core.images import with_newest_images, with_older_images
from gateway.api.core.logprobs import check_logprobs, within_bound
from gateway.api.core.meter import Meter
from gateway.api.core.provenance import Provenance, provenance, shortened
from gateway.api.core.services import Services
from gateway.api.core.transport.disconnect import while_connected
from gateway.api.core.visit import Visit, visit
from gateway.chat.length import after_truncation, check_characters
from gateway.chat.turns import Turns
from gateway.config.entry import DEFAULT_CONTEXT, ModelEntry
from gateway.config.settings import Config, Moderation
from gateway.errors import GatewayError
from gateway.moderation.prefilter import AskedPolicy, policies
from gateway.moderation.reading import UserInput, speakers, user_input, without_names
from gateway.moderation.verdicts import Decision, Verdict
from gateway.neutral.caller import Caller
from gateway.neutral.events import Detokenized, Ending, Finished
from gateway.neutral.requests import (
    ChatRequest,
    DetokenizeRequest,
    Request,
    TextRequest,
    TokenizeRequest,
)
from gateway.quotas.reservations import Demand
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

    async def model_for(self, model_id: str | None, capability: str) -> ModelEntry:
        return await self._services.manager.catalogue.model_for(self.config, model_id, capability)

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
        passage = _Passage(self._services, visit(http.scope), entry, options)
        async with while_connected(http), AsyncExitStack() as claims:
            claims.callback(passage.meter.release)
            with options.naming_errors():
                admitted, decision = await passage.admit(request)
                async with passage.session() as (session, origin):
                    admitted = await passage.with_older_images(admitted, session)
                    assert isinstance(admitted, ChatRequest | TextRequest)
                    admitted = with_sampling(admitted, entry, session.details)
                    exchange = session.generate(admitted, passage.meter.charge_prompts)
                    accepted, events = await claims.enter_async_context(exchange)
            if passage.asks_truncation(request):
                origin["meta"]["truncated_messages"] = accepted.truncated_messages
            by_engine = [options.field_names.get(name, name) for name in accepted.ignored]
            if ignored := shortened([*options.ignored, *_ignored(admitted), *by_engine]):
                origin["meta"]["ignored"] = ignored
            created = int(time.time())
            envelope: Envelope = {"id": request.id, "created": created, "model": entry.id, **origin}
            sampling = admitted.sampling
            del request, admitted  # they may be large, and an answer may take long
            events = passage.meter.observe(events)
            if options.holds_answer:
                events = within_bound(events)
            stopwatch = passage.meter.stopwatch
            yield Answering(
                envelope=envelope,
                sampling=sampling,
                prompt_tokens=accepted.prompt_tokens,
                verdict=decision.outcome,
                events=events,
                stopwatch=stopwatch,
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
        passage = _Passage(self._services, visit(http.scope), entry, options)
        async with while_connected(http), AsyncExitStack() as claims:
            claims.callback(passage.meter.release)
            with options.naming_errors():
                admitted, decision = await passage.admit(request)
                async with passage.session() as (session, origin):
                    admitted = await passage.with_older_images(admitted, session)
                    result = await session.ask(admitted, kind, passage.meter.charge_prompts)
            if ignored := shortened([*options.ignored, *_ignored(admitted)]):
                origin["meta"]["ignored"] = ignored
            passage.meter.note_ending(result)
        return Answered(result, origin, decision.outcome, passage.meter.stopwatch)

    async def classify(
        self, http: HttpRequest, entry: ModelEntry, texts: list[str], options: Options
    ) -> Answered[Verdict]:
        passage = _Passage(self._services, visit(http.scope), entry, options)
        await passage.meter.admit(Demand())
        async with while_connected(http), passage.session() as (session, origin):
            scored = await self._services.scorer.score(session, texts, passage.caller)
        verdict = Verdict(Moderation(model=entry.id, threshold=self.config.threshold), scored)
        self._services.review_queue.offer(verdict, texts, passage.caller)
        passage.meter.note_verdict(verdict)
        return Answered(verdict, origin, None, passage.meter.stopwatch)


class _Passage:
    """One HTTP request's way to one model."""

    def __init__(
        self, services: Services, visit: Visit, entry: ModelEntry, options: Options
    ) -> None:
        self._services, self._entry, self._options = services, entry, options
        self._context = entry.context or DEFAULT_CONTEXT
        self._known_context = services.manager.catalogue.known(entry).context or self._context
        self._received = visit.received
        self.caller = Caller(visit.caller, options.end_user)
        self.meter = Meter(services, visit, self.caller, entry.id)

    async def admit(self, request: Request) -> tuple[Request, Decision]:
        """The request as an engine gets it, if its limits and the pre-filter let it pass."""
        request = with_defaults(request, self._entry)
        await self.meter.admit(Demand.of(request, self._known_context))
        request = replace(request, caller=self.caller.key, end_user=self.caller.user)
        if isinstance(request, ChatRequest | TextRequest):
            request = replace(request, received=self._received)
        if isinstance(request, ChatRequest):
            cuts = truncates(self._entry, request.truncation)
            request = replace(request, truncation="auto" if cuts else "disabled")
            self._check_length(request)
            if cuts:
                request = Turns(request).without_old_chapters(self._context)
        if isinstance(request, ChatRequest | TextRequest) and self._options.holds_answer:
            check_logprobs(request, self._context)
        decision = await self._screen(request)
        self.meter.note_verdict(decision.outcome)
        if decision.refusal:
            raise decision.refusal
        if isinstance(request, ChatRequest):
            applying = policies(self._services.config, self._options.moderation)
            names = speakers(request)
            if ads := await self._services.prefilter.blocked_names(applying, names, self.caller):
                request = without_names(request, ads)
        hosts = self._services.config.image_hosts
        return await _in_chat(request, partial(with_newest_images, hosts=hosts)), decision

    async def with_older_images(self, request: Request, session: Session) -> Request:
        hosts, sees = self._services.config.image_hosts, "vision" in session.details.capabilities
        return await _in_chat(request, partial(with_older_images, hosts=hosts, sees=sees))

    def asks_truncation(self, request: Request) -> bool:
        if not isinstance(request, ChatRequest):
            return False
        return (request.truncation or self._entry.defaults.truncation) == "auto"

    @asynccontextmanager
    async def session(self) -> AsyncIterator[tuple[Session, Provenance]]:
        preferred = self._options.preferred_backend
        async with self._services.manager.use(self._entry, preferred) as session:
            origin = provenance(session, preferred)
            self.meter.note_backend(origin["backend"])
            yield session, origin

    def _check_length(self, request: ChatRequest) -> None:
        if request.truncation != "auto":
            check_characters(request.characters, self._context)
            return
        turns = Turns(request)
        with after_truncation():
            check_characters(turns.without(turns.last).characters, self._context)

    async def _screen(self, request: Request) -> Decision:
        applying = policies(self._services.config, self._options.moderation)
        if not applying or not (given := user_input(request)):
            return Decision()
        given.check_lengths(self._context)
        if given.may_outgrow(self._known_context):
            await self._check_fit(request)
        texts = await self._spelled(given)
        return await self._services.prefilter.screen(applying, texts, given, self.caller)

    async def _check_fit(self, request: Request) -> None:
        """A long text costs far more to screen than to tokenize, so it must first fit."""
        if isinstance(request, ChatRequest):  # its images are not read yet
            messages = [replace(message, images=[]) for message in request.messages]
            request = replace(request, messages=messages)
        async with self.session() as (session, _):
            await session.ask(replace(request, id=new_id(""), dry_run=True), Finished)

    async def _spelled(self, given: UserInput) -> list[str]:
        """An ad may come as token ids."""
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


def _ignored(request: Request) -> list[str]:
    return chat.ignored if (chat := _chat_of(request)) else []


async def _in_chat(
    request: Request, read: Callable[[ChatRequest], Awaitable[ChatRequest]]
) -> Request:
    """Read the images of the conversation that a request is, or has."""
    if not ((chat := _chat_of(request)) and chat.images):
        return request
    chat = await read(replace(chat, caller=request.caller, end_user=request.end_user))
    return replace(request, source=chat) if isinstance(request, TokenizeRequest) else chat
