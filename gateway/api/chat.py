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
from gateway.sessions.manager import SessionManager


def routes(manager: SessionManager) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    @router.post("/v1/chat/completions", response_model=ChatCompletion)
    async def create_chat_completion(body: ChatCompletionRequest, http: Request) -> Response:
        entry = manager.config.entry(body.model)
        request = body.to_request(f"chatcmpl-{secrets.token_hex(12)}", entry.sampling)
        async with while_connected(http), AsyncExitStack() as stack:
            # Whatever can refuse the request does so in these two lines, before any byte is sent.
            session = await manager.resolve(entry, body.preferred_backend)
            events = await stack.enter_async_context(session.generate(request))

            envelope: Envelope = {
                "id": request.id,
                "created": int(time.time()),
                "model": entry.id,
                **provenance(session, body.preferred_backend),
            }
            if body.stream:
                usage = body.stream_options.include_usage
                items = chunks(envelope, events, choices=body.n, usage=usage)
                return EventStream(items, cleanup=stack.pop_all())
            answer = await completion(envelope, events, choices=body.n, logprobs=body.logprobs)
            return Response(msgspec.json.encode(answer), media_type="application/json")

    return router
