"""POST /v1/chat/completions."""

import secrets

from fastapi import APIRouter, Request, Response

from gateway.api.chat.chunks import chunks
from gateway.api.chat.completion import ChatCompletion, completion
from gateway.api.chat.request import ChatCompletionRequest
from gateway.api.pipeline import answering
from gateway.api.services import Services
from gateway.api.transport.body import JsonRoute
from gateway.api.transport.event_stream import EventStream
from gateway.api.transport.json_response import JsonResponse
from gateway.generation import Delta


def routes(services: Services) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    @router.post("/v1/chat/completions", response_model=ChatCompletion)
    async def create_chat_completion(body: ChatCompletionRequest, http: Request) -> Response:
        entry = services.config.language_model(body.model)
        request = body.to_request(f"chatcmpl-{secrets.token_hex(12)}", entry.sampling)
        async with answering(services, http, body, entry, request) as answer:
            if body.stream:
                items = chunks(answer, choices=body.n, with_usage=body.stream_options.include_usage)
                return EventStream(items, cleanup=answer.claims.pop_all())
            deltas = []
            async for event in answer.events:
                if isinstance(event, Delta):
                    deltas.append(event)
                else:
                    finished = event
            return JsonResponse(completion(answer, deltas, finished, logprobs=body.logprobs))

    return router
