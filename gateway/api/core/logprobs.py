"""A bound on the logprobs of an answer that is held whole. Each takes hundreds of bytes."""

from gateway.api.core.answers import Events
from gateway.errors import GatewayError, invalid
from gateway.neutral.events import Delta, TokenLogprobs
from gateway.neutral.requests import ChatRequest, TextRequest

MAX_LOGPROBS = 2**19
SLACK = 4  # answers seldom reach max_tokens, so refuse ahead only at this multiple of the bound


def check_logprobs(request: ChatRequest | TextRequest, context: int) -> None:
    if request.top_logprobs is None:
        return
    answers = request.choices * (len(request.prompts) if isinstance(request, TextRequest) else 1)
    tokens = context if request.max_tokens is None else min(request.max_tokens, context)
    most = answers * tokens * (1 + request.top_logprobs + request.top_candidates)
    if answers > 1 and most > MAX_LOGPROBS * (1 if request.ignore_eos else SLACK):
        raise _too_many()


async def within_bound(events: Events) -> Events:
    count = 0
    async for event in events:
        if isinstance(event, Delta):
            count += sum(map(_rows, event.logprobs))
        if count > MAX_LOGPROBS:
            raise _too_many()
        yield event


def _rows(token: TokenLogprobs) -> int:
    return 1 + len(token.alternatives) + (len(token.sampling.candidates) if token.sampling else 0)


def _too_many() -> GatewayError:
    cause = (
        f"An answer that is held whole may have {MAX_LOGPROBS:,} logprobs. Stream it as a chat "
        "or text completion that is not stored, or ask for fewer tokens, choices or top_logprobs"
    )
    return invalid("logprobs", cause)
