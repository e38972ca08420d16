"""An answer's events, gathered into OpenAI's chat completion."""

from functools import partial
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from gateway.api.core.answers import Answering, Envelope, Timings, whole_calls
from gateway.api.openai.wire.chunks import whole_answer
from gateway.api.openai.wire.usage import TokenLogprob, Usage, token_logprobs
from gateway.neutral.events import Delta, Finished, FinishReason, TokenLogprobs


class ChoiceLogprobs(TypedDict):
    content: list[TokenLogprob]
    refusal: None


class FunctionCall(TypedDict):
    name: str
    arguments: str


class AnswerCall(TypedDict):
    id: str
    type: Literal["function"]
    function: FunctionCall


class CustomInput(TypedDict):
    name: str
    input: str


class CustomCall(TypedDict):
    id: str
    type: Literal["custom"]
    custom: CustomInput


class AnswerMessage(TypedDict):
    role: Literal["assistant"]
    content: str | None
    refusal: None
    reasoning_content: NotRequired[str]
    tool_calls: NotRequired[list[AnswerCall | CustomCall]]


class CompletionChoice(TypedDict):
    index: int
    message: AnswerMessage
    logprobs: ChoiceLogprobs | None
    finish_reason: FinishReason | None


class ChatCompletion(Envelope):
    object: Literal["chat.completion"]
    choices: list[CompletionChoice]
    usage: Usage
    timings: Timings
    moderation: NotRequired[dict[str, Any]]
    metadata: NotRequired[dict[str, str]]


def completion(answer: Answering, events: list[Delta | Finished], logprobs: bool) -> dict[str, Any]:
    return whole_answer(answer, "chat.completion", events, partial(_choice, logprobs=logprobs))


def choice_logprobs(tokens: list[TokenLogprobs]) -> ChoiceLogprobs:
    return {"content": token_logprobs(tokens), "refusal": None}


def _choice(deltas: list[Delta], logprobs: bool) -> CompletionChoice:
    text = "".join(delta.text for delta in deltas)
    message: AnswerMessage = {"role": "assistant", "content": text, "refusal": None}
    if reasoning := "".join(delta.reasoning for delta in deltas):
        message["reasoning_content"] = reasoning
    if calls := _calls(deltas):
        message["content"], message["tool_calls"] = text or None, calls
    tokens = [token for delta in deltas for token in delta.logprobs]
    return {
        "index": deltas[-1].choice,
        "message": message,
        "logprobs": choice_logprobs(tokens) if logprobs else None,
        "finish_reason": deltas[-1].finish_reason,
    }


def _calls(deltas: list[Delta]) -> list[AnswerCall | CustomCall]:
    calls: list[AnswerCall | CustomCall] = []
    for call in whole_calls(piece for delta in deltas for piece in delta.calls):
        call_id, name = call.id or "", call.name or ""
        if call.is_custom:
            custom = CustomInput(name=name, input=call.arguments)
            calls.append({"id": call_id, "type": "custom", "custom": custom})
        else:
            function = FunctionCall(name=name, arguments=call.arguments)
            calls.append({"id": call_id, "type": "function", "function": function})
    return calls
