"""POST /v1/messages and POST /v1/messages/count_tokens."""

from fastapi import APIRouter, Request, Response

from gateway.api.anthropic.answer import AnswerMessage, stream_events, whole_message
from gateway.api.anthropic.errors import PATH, MessagesError
from gateway.api.anthropic.request import MessagesBody, PromptBody
from gateway.api.core.pipeline import Pipeline
from gateway.api.core.provenance import Provenance
from gateway.api.core.transport.body import JsonRoute
from gateway.api.core.transport.event_stream import EventStream
from gateway.api.core.transport.intake import off_loop
from gateway.api.core.transport.json_response import JsonResponse
from gateway.neutral.events import Tokenized
from gateway.neutral.requests import TokenizeRequest
from gateway.storage.ids import new_id


class TokenCount(Provenance):
    input_tokens: int


def routes(pipeline: Pipeline) -> APIRouter:
    router = APIRouter(route_class=JsonRoute, responses={"default": {"model": MessagesError}})

    @router.post(PATH, response_model=AnswerMessage)
    async def create_message(body: MessagesBody, http: Request) -> Response:
        entry = await pipeline.model_for(http, body.model, "chat")
        request, options = await off_loop(
            http, lambda: body.translate(new_id("msg_"), entry.defaults)
        )
        async with pipeline.generate(http, entry, request, options) as answer:
            if not body.stream:
                return JsonResponse(await whole_message(answer, body.max_tokens))
            events = stream_events(answer, body.max_tokens)
            return EventStream(events, cleanup=answer.claims.pop_all(), named=True)

    @router.post(f"{PATH}/count_tokens")
    async def count_message_tokens(body: PromptBody, http: Request) -> TokenCount:
        entry = await pipeline.model_for(http, body.model, "chat")
        chat, options = await off_loop(http, lambda: body.translate(new_id(""), entry.defaults))
        request = TokenizeRequest(id=chat.id, source=chat)
        answer = await pipeline.ask(http, entry, request, options, Tokenized)
        return {"input_tokens": len(answer.result.tokens), **answer.origin}

    return router
