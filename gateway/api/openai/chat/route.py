"""POST /v1/chat/completions."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from fastapi import APIRouter, Request, Response

from gateway.api.core.answers import Answering, Events
from gateway.api.core.pipeline import Pipeline
from gateway.api.core.transport.body import JsonRoute
from gateway.api.core.transport.event_stream import EventStream
from gateway.api.core.transport.intake import off_loop
from gateway.api.core.transport.json_response import JsonResponse
from gateway.api.core.visit import Visit, visit
from gateway.api.openai.chat.chunks import chat_chunks
from gateway.api.openai.chat.completion import ChatCompletion, completion
from gateway.api.openai.chat.request import ChatCompletionRequest
from gateway.api.openai.chat.stored import ID_PREFIX, completions_of
from gateway.api.openai.wire.custom_tools import with_plain_inputs
from gateway.neutral.events import Delta, Finished
from gateway.storage.ids import new_id
from gateway.storage.records import AnswerStore, Document, Records

Keep = Callable[[Document], Awaitable[None]]


def routes(pipeline: Pipeline, store: AnswerStore) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    @router.post("/v1/chat/completions", response_model=ChatCompletion)
    async def create_chat_completion(body: ChatCompletionRequest, http: Request) -> Response:
        entry = await pipeline.model_for(http, body.model, "chat")
        request = await off_loop(http, lambda: body.to_request(new_id(ID_PREFIX)))
        keep: Keep | None = None
        if body.store:
            messages = await off_loop(
                http, lambda: [each.model_dump(exclude_defaults=True) for each in body.messages]
            )
            keep = partial(_store, completions_of(store, http), messages, body, visit(http.scope))
            await store.check()
        async with pipeline.generate(http, entry, request, body.options()) as answer:
            answer = replace(answer, events=with_plain_inputs(answer.events, request.tools))
            if not body.stream:
                events = [event async for event in answer.events]
                whole = completion(answer, events, body.logprobs)
                if keep:
                    await keep(whole)
                return JsonResponse(whole)
            if keep:
                answer = replace(answer, events=_storing(answer, body.logprobs, keep))
            items = chat_chunks(
                answer, choices=body.n, with_usage=body.stream_options.include_usage
            )
            return EventStream(items, cleanup=answer.claims.pop_all())

    return router


async def _store(
    records: Records,
    messages: list[Document],
    body: ChatCompletionRequest,
    visit: Visit,
    whole: Document,
) -> None:
    whole["metadata"] = body.metadata
    await records.add(whole, messages, user=visit.end_user)


async def _storing(answer: Answering, logprobs: bool, keep: Keep) -> Events:
    """Pass the events on, but store the completion before the last: the end is a receipt."""
    events: list[Delta | Finished] = []
    async for event in answer.events:
        events.append(event)
        if isinstance(event, Finished):
            await keep(completion(answer, events, logprobs))
        yield event
