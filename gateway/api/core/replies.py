"""Answers a refused request in the operator's words, since a framework would post the error."""

import time
from contextlib import AsyncExitStack

from gateway.api.core.answers import Answering, Envelope, Events, Stopwatch
from gateway.config.clients import Replies
from gateway.errors import GatewayError
from gateway.moderation.verdicts import Unscored, Verdict
from gateway.neutral.events import Delta, Finished
from gateway.neutral.requests import ChatRequest, TextRequest

CODES = {"ad": "content_filter", "quota": "rate_limit_exceeded", "banned": "user_banned"}
NO_BACKEND = "none"


def replies_by_code(of_all: Replies, of_key: Replies | None) -> dict[str, str]:
    """Each text that a key gives replaces the server's. One that it sets to null is lifted."""
    texts = dict(of_all) | (of_key.model_dump(exclude_unset=True) if of_key else {})
    return {CODES[name]: text for name, text in texts.items() if text}


def takes_any_text(request: ChatRequest | TextRequest) -> bool:
    """A reply would break a schema or a forced call, so such a request keeps its error."""
    must_call = isinstance(request, ChatRequest) and request.tool_choice == "required"
    return not (request.answer_format or must_call)


def replying(
    request: ChatRequest | TextRequest,
    model: str,
    preferred_backend: str | None,
    error: GatewayError,
    text: str,
    verdict: Verdict | Unscored | None,
) -> Answering:
    async def events() -> Events:
        prompts = len(request.prompts) if isinstance(request, TextRequest) else 1
        for choice in range(prompts * request.choices):
            yield Delta(request.id, choice, text, finish_reason="stop", tokens=0)
        yield Finished(request.id, prompt_tokens=0, completion_tokens=0)

    envelope: Envelope = {
        "id": request.id,
        "created": int(time.time()),
        "model": model,
        "engine": "gateway",
        "backend": NO_BACKEND,
        "meta": {
            "backend": NO_BACKEND,
            "preferred_backend": preferred_backend,
            "device": None,
            "offloaded_layers": None,
            "refused": error.code or "",
        },
    }
    return Answering(
        envelope, request.sampling, 0, verdict, events(), Stopwatch(), AsyncExitStack()
    )
