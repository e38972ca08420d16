"""POST /v1/chat/completions."""

import secrets
import time
from contextlib import AsyncExitStack

import msgspec
from fastapi import APIRouter, Request, Response

from gateway.api.body import JsonRoute
from gateway.api.chat_request import ChatCompletionRequest
from gateway.api.chat_response import ChatCompletion, Envelope, chunks, completion
from gateway.api.disconnect import while_connected
from gateway.api.event_stream import EventStream
from gateway.api.provenance import provenance
from gateway.api.screening import chat_moderation, prefilter
from gateway.api.services import Services
from gateway.moderation.prefilter import new_user_texts


def routes(services: Services) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    @router.post("/v1/chat/completions", response_model=ChatCompletion)
    async def create_chat_completion(body: ChatCompletionRequest, http: Request) -> Response:
        entry = services.config.language_model(body.model)
        request = body.to_request(f"chatcmpl-{secrets.token_hex(12)}", entry.sampling)
        async with while_connected(http), AsyncExitStack() as stack:
            # Whatever can refuse the request does so here, before any byte is sent.
            outcome = await prefilter(
                services, entry, body.moderation, new_user_texts(request.messages)
            )
            session = await services.manager.resolve(entry, body.preferred_backend)
            events = await stack.enter_async_context(session.generate(request))

            envelope: Envelope = {
                "id": request.id,
                "created": int(time.time()),
                "model": entry.id,
                **provenance(session, body.preferred_backend),
            }
            verdict = {"moderation": chat_moderation(outcome)} if outcome else {}
            if body.stream:
                usage = body.stream_options.include_usage
                items = chunks(envelope, events, choices=body.n, usage=usage, verdict=verdict)
                return EventStream(items, cleanup=stack.pop_all())
            answer = await completion(envelope, events, choices=body.n, logprobs=body.logprobs)
            return Response(msgspec.json.encode({**answer, **verdict}), media_type="application/json")

    return router
