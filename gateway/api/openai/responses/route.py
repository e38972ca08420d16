"""POST /v1/responses, and the routes for stored responses."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from gateway.api.core.answers import Answering
from gateway.api.core.defaults import asks_truncation
from gateway.api.core.paging import Deleted, ListPage, NewestFirst
from gateway.api.core.pipeline import Pipeline
from gateway.api.core.provenance import Provenance
from gateway.api.core.transport.body import JsonRoute
from gateway.api.core.transport.errors import error_body
from gateway.api.core.transport.event_stream import EventStream
from gateway.api.core.transport.intake import intake_of, off_loop
from gateway.api.core.transport.json_response import JsonResponse
from gateway.api.core.visit import visit
from gateway.api.openai.responses.document import ResponseObject, begun, ended
from gateway.api.openai.responses.history import ID_PREFIX, Chain, History
from gateway.api.openai.responses.listing import listed_item, with_ids
from gateway.api.openai.responses.output import Output, StreamEvent
from gateway.api.openai.responses.request import ResponseRequest
from gateway.api.openai.wire.custom_tools import with_plain_inputs
from gateway.config.entry import DEFAULT_CONTEXT, ModelEntry
from gateway.config.traits import engine_traits
from gateway.errors import GatewayError, unsupported
from gateway.neutral.events import Delta, Tokenized
from gateway.neutral.requests import TokenizeRequest
from gateway.storage.ids import new_id
from gateway.storage.records import AnswerStore, Document, Link, Records


class InputTokens(Provenance):
    object: Literal["response.input_tokens"]
    input_tokens: int


def routes(pipeline: Pipeline, store: AnswerStore) -> APIRouter:
    router = APIRouter(prefix="/v1/responses", route_class=JsonRoute)

    def responses_of(http: Request) -> Records:
        return Records(store, visit(http.scope).caller, "response", visit(http.scope).received)

    async def read_chain(
        history: History, body: ResponseRequest, entry: ModelEntry, response_id: str
    ) -> Chain:
        if (previous_id := body.previous_response_id) is None:
            return Chain([], Link(response_id))
        context = pipeline.context_of(entry) or entry.context or DEFAULT_CONTEXT
        cuts = asks_truncation(entry, body.truncation) and engine_traits(entry.engine).truncates
        return await history.chain(previous_id, entry.id, context if cuts else None)

    @router.post("", response_model=ResponseObject)
    async def create_response(body: ResponseRequest, http: Request) -> Response:
        entry, records = await pipeline.model_for(http, body.model, "chat"), responses_of(http)
        history, response_id = History(records, intake_of(http)), new_id(ID_PREFIX)
        own = await history.own_items(body.input)
        chain = await read_chain(history, body, entry, response_id)
        request = await off_loop(http, lambda: body.to_request(response_id, chain, own))
        if body.store:
            await store.check()
            visit(http.scope).headers["x-response-id"] = response_id  # a proxy follows chains by it
        was_asked = "store" in body.model_fields_set

        async def keep(response: ResponseObject) -> None:
            if response["store"]:
                inputs = await off_loop(
                    http, lambda: [each.item.model_dump(exclude_defaults=True) for each in own]
                )
                user = visit(http.scope).end_user
                await records.add(
                    dict(response), inputs, chain.link, user=user, was_asked=was_asked
                )

        async with pipeline.generate(http, entry, request, body.options()) as answer:
            response = await off_loop(http, lambda: begun(body, answer))
            output = Output(request.id, body.functions)
            answer = replace(answer, events=with_plain_inputs(answer.events, request.tools))
            events = _events(answer, response, output, keep)
            if body.stream:
                numbered = _numbered(events, answer.origin)
                return EventStream(numbered, answer.claims.pop_all(), named=True)
            async for event in events:
                last = event
            return JsonResponse(last["response"])

    @router.post("/input_tokens")
    async def count_input_tokens(body: ResponseRequest, http: Request) -> InputTokens:
        entry = await pipeline.model_for(http, body.model, "chat")
        history, chain = History(responses_of(http), intake_of(http)), Chain([], Link(""))
        own = await history.own_items(body.input)
        if body.previous_response_id is not None:
            chain = await history.chain(body.previous_response_id, entry.id, context=None)
        chat = await off_loop(http, lambda: body.to_request("", chain, own))
        request = TokenizeRequest(id=new_id(""), source=chat)
        answer = await pipeline.ask(http, entry, request, body.options(), Tokenized)
        count = len(answer.result.tokens)
        return {"object": "response.input_tokens", "input_tokens": count, **answer.origin}

    @router.get("/{response_id}/input_items", response_model=ListPage[Document])
    async def list_input_items(
        response_id: str, query: Annotated[NewestFirst, Query()], http: Request
    ) -> Response:
        inputs = await responses_of(http).inputs(response_id)
        page = query.page_of_all(with_ids(inputs, response_id))
        return JsonResponse({**page, "data": list(map(listed_item, page["data"]))})

    @router.get("/{response_id}", response_model=ResponseObject)
    async def retrieve_response(response_id: str, http: Request, stream: bool = False) -> Response:
        if stream:
            raise unsupported("stream", "Replaying a stream")
        return JsonResponse(await responses_of(http).answer(response_id))

    @router.delete("/{response_id}")
    async def delete_response(response_id: str, http: Request) -> Deleted:
        await responses_of(http).delete(response_id, any_owner=visit(http.scope).is_operator)
        return {"id": response_id, "object": "response", "deleted": True}

    return router


async def _events(
    answer: Answering,
    response: ResponseObject,
    output: Output,
    keep: Callable[[ResponseObject], Awaitable[None]],
) -> AsyncIterator[StreamEvent]:
    yield {"type": "response.created", "response": response}
    yield {"type": "response.in_progress", "response": response}
    async for event in answer.events:
        if isinstance(event, Delta):
            cut_off = event.finish_reason == "length"
            for each in output.add(event):
                yield each
            continue
        timings = answer.stopwatch.timings(event.completion_tokens)
        response = ended({**response, "output": output.items}, event, timings, cut_off=cut_off)
        await keep(response)
        yield {"type": f"response.{response['status']}", "response": response}


async def _numbered(
    events: AsyncIterator[StreamEvent], origin: Provenance
) -> AsyncIterator[StreamEvent]:
    number = 0
    try:
        async for event in events:
            yield {**event, "sequence_number": number, **origin}
            number += 1
    except GatewayError as error:
        body = error_body(error)  # the SDKs raise on this key; the specification has the others
        yield {**body["error"], "type": "error", "sequence_number": number, **body}
