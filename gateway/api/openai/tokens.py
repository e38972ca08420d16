"""POST /tokenize, POST /detokenize and GET /tokenizer_info, as vLLM has them."""

from typing import Any

from fastapi import APIRouter, Request
from pydantic import Field

from gateway.api.core.bodies import Name, RequestBody
from gateway.api.core.content import MAX_MESSAGES
from gateway.api.core.options import Options
from gateway.api.core.pipeline import Pipeline
from gateway.api.core.provenance import Provenance
from gateway.api.core.texts import TokenId
from gateway.api.core.tools import MAX_TOOLS, JsonObject
from gateway.api.core.transport.body import JsonRoute
from gateway.api.core.transport.intake import off_loop
from gateway.api.openai.chat.messages import WireMessage
from gateway.api.openai.chat.request import ChatCompletionRequest, ListedTool
from gateway.chat.prompt.raw_text import MAX_TOTAL_TOKENS
from gateway.config.entry import Effort
from gateway.errors import invalid, unsupported
from gateway.neutral.events import Detokenized, Tokenized
from gateway.neutral.requests import ChatRequest, DetokenizeRequest, TokenizeRequest
from gateway.storage.ids import new_id


class TokenizeBody(RequestBody):
    UNSUPPORTED = {"chat_template": []}

    prompt: str | None = None
    messages: list[WireMessage] | None = Field(
        None, min_length=1, max_length=MAX_MESSAGES, fail_fast=True
    )
    tools: list[ListedTool] = Field([], max_length=MAX_TOOLS, fail_fast=True)
    chat_template_kwargs: JsonObject = {}
    reasoning_effort: Effort | None = None
    add_generation_prompt: bool | None = None
    continue_final_message: bool = False
    add_special_tokens: bool = True
    return_token_strs: bool = False

    def source(self) -> str | ChatRequest:
        if (self.prompt is None) == (self.messages is None):
            raise invalid("prompt", "Give either this or messages")
        if self.prompt is not None:
            return self.prompt
        names = "messages", "tools", "chat_template_kwargs", "reasoning_effort"
        endings = "add_generation_prompt", "continue_final_message"
        fields = {name: getattr(self, name) for name in names + endings}
        chat = ChatCompletionRequest(**fields).to_request("")
        if chat.images:
            raise unsupported(chat.images[0].param, "Tokenizing an image or a file")
        return chat


class DetokenizeBody(RequestBody):
    tokens: list[TokenId] = Field(max_length=MAX_TOTAL_TOKENS, fail_fast=True)


class Tokens(Provenance):
    count: int
    max_model_len: int | None
    tokens: list[int]
    token_strs: list[str] | None


class Spelled(Provenance):
    prompt: str


def routes(pipeline: Pipeline) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    @router.post("/tokenize")
    async def tokenize(body: TokenizeBody, http: Request) -> Tokens:
        entry = await pipeline.model_for(http, body.model, "chat")
        source = await off_loop(http, body.source)
        request = TokenizeRequest(id=new_id(""), source=source, framed=body.add_special_tokens)
        answer = await pipeline.ask(http, entry, request, body.options(), Tokenized)
        return {
            "count": len(answer.result.tokens),
            "max_model_len": pipeline.context_of(entry),
            "tokens": answer.result.tokens,
            "token_strs": answer.result.spellings if body.return_token_strs else None,
            **answer.origin,
        }

    @router.post("/detokenize")
    async def detokenize(body: DetokenizeBody, http: Request) -> Spelled:
        entry = await pipeline.model_for(http, body.model, "chat")
        request = DetokenizeRequest(id=new_id(""), token_lists=[body.tokens])
        answer = await pipeline.ask(http, entry, request, body.options(), Detokenized)
        return {"prompt": answer.result.texts[0], **answer.origin}

    @router.get("/tokenizer_info")
    async def tokenizer_info(http: Request, model: Name | None = None) -> dict[str, Any]:
        """The special tokens and the chat template, named as in a tokenizer_config.json."""
        entry = await pipeline.model_for(http, model, "chat")
        # It proves that the model shows its tokens, and loads it if nothing is known of it yet.
        request = TokenizeRequest(id=new_id(""), source="")
        answer = await pipeline.ask(http, entry, request, Options(), Tokenized)
        return {**pipeline.tokenizer_of(entry), **answer.origin}

    return router
