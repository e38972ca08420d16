"""Fills in what a request leaves out: from its entry first, then from the model's maker."""

from itertools import takewhile

from msgspec.structs import replace

from gateway.config.entry import Defaults, ModelEntry
from gateway.engines.adapter import ModelDetails
from gateway.neutral.requests import ChatRequest, Message, Request, TextRequest, TokenizeRequest
from gateway.sampling.settings import Sampling

THINKING_SWITCHES = {"enable_thinking", "reasoning_effort"}


def with_defaults(request: Request, entry: ModelEntry) -> Request:
    match request:
        case ChatRequest():
            return _chat_with_defaults(request, entry.defaults)
        case TokenizeRequest(source=ChatRequest() as chat):
            return replace(request, source=_chat_with_defaults(chat, entry.defaults))
    return request


def asks_truncation(entry: ModelEntry, asked: str | None) -> bool:
    """Return whether old turns may be dropped, by the request's `truncation` or the entry's."""
    return (asked or entry.defaults.truncation) == "auto"


def with_sampling(
    request: ChatRequest | TextRequest, entry: ModelEntry, details: ModelDetails
) -> ChatRequest | TextRequest:
    settings = dict(details.sampling)
    for layer in (entry.sampling, request.sampling):
        settings |= layer.model_dump(exclude_unset=True)
    return replace(request, sampling=Sampling.model_validate(settings, strict=False))


def _chat_with_defaults(request: ChatRequest, defaults: Defaults) -> ChatRequest:
    messages, arguments = request.messages, defaults.chat_template_kwargs
    # After the first answer, a system message is a note, and no system prompt.
    opening = takewhile(lambda message: message.role != "assistant", messages)
    if defaults.system and not any(message.role == "system" for message in opening):
        messages = [Message("system", defaults.system), *messages]
    effort: str | None = defaults.reasoning_effort
    budget = defaults.thinking_budget
    # There are several ways to switch thinking, and a request's way overrides all of the entry's.
    switches = request.reasoning_effort or THINKING_SWITCHES & request.template_arguments.keys()
    if switches or request.thinking_budget is not None:
        arguments = {key: arguments[key] for key in arguments if key not in THINKING_SWITCHES}
        effort, budget = request.reasoning_effort, budget or None
    return replace(
        request,
        messages=messages,
        max_tokens=request.max_tokens or defaults.max_tokens,
        stop=request.stop or defaults.stop,
        reasoning_effort=effort,
        thinking_budget=budget if request.thinking_budget is None else request.thinking_budget,
        template_arguments=arguments | request.template_arguments,
    )
