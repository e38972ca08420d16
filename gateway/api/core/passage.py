"""The steps between a route and a session: identity, quotas, limits and the pre-filter."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from fastapi import Request as HttpRequest
from msgspec.structs import replace

from gateway.access.clients import asker, is_background_call, profile_for, user_in_headers
from gateway.access.demand import Demand
from gateway.api.core.defaults import asks_truncation, with_defaults
from gateway.api.core.images import ImageReader
from gateway.api.core.logprobs import check_logprobs
from gateway.api.core.meter import Meter
from gateway.api.core.options import Options
from gateway.api.core.provenance import Provenance, provenance
from gateway.api.core.replies import replies_by_code
from gateway.api.core.screening import Screening, Speech, without_floods
from gateway.api.core.services import Services
from gateway.api.core.transport.intake import intake_of
from gateway.api.core.transport.offload import offload
from gateway.api.core.visit import visit
from gateway.chat.length import check_characters
from gateway.chat.truncation.turns import shortened_for
from gateway.config.entry import DEFAULT_CONTEXT, ModelEntry
from gateway.config.traits import engine_traits
from gateway.moderation.omission import without_refused_turns
from gateway.moderation.reading import UserInput, user_input
from gateway.moderation.verdicts import Unscored, Verdict, policies
from gateway.neutral.caller import Caller
from gateway.neutral.events import Detokenized, Finished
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


class Passage:
    """One HTTP request's way to one model."""

    def __init__(
        self,
        services: Services,
        http: HttpRequest,
        entry: ModelEntry,
        options: Options,
        request: Request | None,
    ) -> None:
        self._services, self._http, self._entry, self._options = services, http, entry, options
        self._context = entry.context or DEFAULT_CONTEXT
        self._known_context = services.manager.catalogue.known(entry).context or self._context
        self._visit = visit(http.scope)
        config, key, chat = services.config, self._visit.key, request and chat_of(request)
        self._profile = profile_for(key.settings.client, http.headers, config.client)
        self._speaker = asker(self._profile, chat) if chat else ""
        # Open WebUI lets its users add fields to the body, so the header comes first.
        user = user_in_headers(http.headers, config.user_headers) or options.end_user
        self.caller = Caller(self._visit.caller, user or self._speaker)
        self._visit.end_user = self.caller.user
        if self.caller.user != options.end_user:
            intake_of(http).belongs_to(self.caller.user)
        if isinstance(request, ChatRequest) and not key.is_admin:
            services.unnamed.note(key.label, self.caller.user, self._profile.remedy)
        self.meter = Meter(services, self._visit, self.caller, entry.id)
        self.replies = replies_by_code(config.replies, key.settings.replies)
        self._policies = policies(
            config, options.moderation, entry.moderation or key.settings.moderation
        )
        self._screening = Screening(services, self.meter, self._policies)
        self.asked_truncation = False

    @property
    def verdict(self) -> Verdict | Unscored | None:
        return self._screening.verdict

    @asynccontextmanager
    async def to_session(
        self, request: Request
    ) -> AsyncIterator[tuple[Request, Session, Provenance]]:
        """Apply the defaults, quotas, limits and pre-filter, read images, and hold a session."""
        with self._options.naming_errors():
            if self.replies and isinstance(request, ChatRequest):
                texts = {text.strip() for text in self.replies.values()}
                request = without_refused_turns(request, texts)
            request = with_defaults(request, self._entry)
            await self.meter.admit(Demand.of(request, self._known_context))
            request = replace(request, caller=self.caller.key, end_user=self.caller.user)
            droppable: list[Image] = []
            if isinstance(request, ChatRequest):
                request, droppable = self._fitted(await self._without_floods(request))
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
            # Otherwise any key could unload a model that others use.
            may_set = self._visit.manages_models and not self._entry.preload
            session.idle_seconds = self._options.keep_alive if may_set else None
            if self._options.keep_alive is not None and not may_set:
                origin["meta"]["ignored"] = ["keep_alive"]
            yield session, origin

    def _keep(self, size: int) -> None:
        intake_of(self._http).keep(size)

    async def _without_floods(self, chat: ChatRequest) -> ChatRequest:
        if not self._profile.speaker:
            return chat
        work = partial(without_floods, chat, self._profile, self._known_context)
        return await offload(self.caller, chat.characters, work)

    def _fitted(self, request: ChatRequest) -> tuple[ChatRequest, list[Image]]:
        """Settle whether it is truncated, and refuse or drop what no tokenizer could make fit."""
        self.asked_truncation = asks_truncation(self._entry, request.truncation)
        if self.asked_truncation and engine_traits(self._entry.engine).truncates:
            return shortened_for(self._context, replace(request, truncation="auto"))
        check_characters(request.characters, self._context)
        return replace(request, truncation="disabled"), []

    async def _screened(self, request: Request) -> Request:
        """Refuse the caller's ad, and return any other request without other people's ads."""
        if not (given := user_input(request)):
            return request
        if self._policies:
            given.check_lengths(self._context)
            if given.may_outgrow(self._known_context):
                await self._check_fit(request)
        if not isinstance(request, ChatRequest):
            if self._policies:
                await self._screening.check([[each] for each in await self._spelled(given)], given)
            return request
        chat, profile = request, self._profile
        is_background = not self._options.streams and is_background_call(profile, chat)
        if is_background or not (self._policies or profile.speaker):
            return chat
        speech = await offload(
            self.caller, chat.characters, lambda: Speech.of(chat, profile, self._speaker)
        )
        return await self._screening.check_chat(chat, speech, given, profile)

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


def chat_of(request: Request) -> ChatRequest | None:
    chat = request.source if isinstance(request, TokenizeRequest) else request
    return chat if isinstance(chat, ChatRequest) else None


async def _in_chat(
    request: Request, read: Callable[[ChatRequest], Awaitable[ChatRequest]]
) -> Request:
    """Read the images of the conversation that a request is, or has."""
    if not ((chat := chat_of(request)) and chat.images):
        return request
    chat = await read(replace(chat, caller=request.caller, end_user=request.end_user))
    return replace(request, source=chat) if isinstance(request, TokenizeRequest) else chat
