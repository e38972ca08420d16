"""POST /v1/chat/completions."""

from dataclasses import replace
from typing import Any, NamedTuple

from fastapi import APIRouter, Request, Response

from gateway.api.core.answers import Answering, Events
from gateway.api.core.pipeline import Pipeline
from gateway.api.core.transport.body import JsonRoute
from gateway.api.core.transport.event_stream import EventStream
from gateway.api.core.transport.intake import off_loop
from gateway.api.core.transport.json_response import JsonResponse
from gateway.api.openai.chat.chunks import chat_chunks
from gateway.api.openai.chat.completion import ChatCompletion, completion
from gateway.api.openai.chat.request import ChatCompletionRequest
from gateway.api.openai.chat.stored import ID_PREFIX, completions_of
from gateway.neutral.events import Delta, Finished
from gateway.storage.ids import new_id
from gateway.storage.records import Document, Records, Store


class _Keeping(NamedTuple):
    """The part of a body that is stored with its answer."""

    messages: list[Document]
    metadata: dict[str, str]


def routes(pipeline: Pipeline, store: Store) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    @router.post("/v1/chat/completions", response_model=ChatCompletion)
    async def create_chat_completion(body: ChatCompletionRequest, http: Request) -> Response:
        entry = await pipeline.model_for(body.model, "chat")
        records = completions_of(store, http)
        request = await off_loop(http, lambda: body.to_request(new_id(ID_PREFIX)))
        keeping = await off_loop(http, lambda: _to_keep(body)) if body.store else None
        if keeping:
            await store.check()
        async with pipeline.generate(http, entry, request, body.options()) as answer:
            if not body.stream:
                events = [event async for event in answer.events]
                whole = completion(answer, events, body.logprobs)
                if keeping:
                    await _store(whole, keeping, records)
                return JsonResponse(whole)
            if keeping:
                answer = replace(answer, events=_storing(answer, body.logprobs, keeping, records))
            items = chat_chunks(
                answer, choices=body.n, with_usage=body.stream_options.include_usage
            )
            return EventStream(items, cleanup=answer.claims.pop_all())

    return router


def _to_keep(body: ChatCompletionRequest) -> _Keeping:
    messages = [each.model_dump(exclude_defaults=True) for each in body.messages]
    return _Keeping(messages, body.metadata)


async def _store(whole: dict[str, Any], keeping: _Keeping, records: Records) -> None:
    whole["metadata"] = keeping.metadata
    await records.add(whole, keeping.messages)


async def _storing(
    answer: Answering, logprobs: bool, keeping: _Keeping, records: Records
) -> Events:
    """The stream's end is its receipt, so it comes only once the completion is on disk."""
    events: list[Delta | Finished] = []
    async for event in answer.events:
        events.append(event)
        if isinstance(event, Finished):
            await _store(completion(answer, events, logprobs), keeping, records)
        yield event
