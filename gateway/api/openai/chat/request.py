"""OpenAI's chat completion request, and its translation to the neutral one."""

from typing import Any, Literal

from pydantic import AliasChoices, Field, ValidationInfo, field_validator

from gateway.api.core.bodies import Name, WireModel
from gateway.api.core.content import MAX_MESSAGES
from gateway.api.core.parts import unread_paths
from gateway.api.core.provenance import shortened
from gateway.api.core.tools import (
    MAX_TOOLS,
    FunctionName,
    JsonObject,
    check_arguments,
    checked_tool,
    results_in_call_order,
    tool_fields,
)
from gateway.api.openai.chat.messages import WireMessage
from gateway.api.openai.wire.content import Content, read_content
from gateway.api.openai.wire.custom_tools import InputFormat, custom_tool
from gateway.api.openai.wire.formats import ResponseFormat
from gateway.api.openai.wire.generation import (
    Choices,
    ConversationBody,
    MaxTokens,
    Metadata,
    Reasoning,
    StreamOptions,
    TopLogprobs,
    Verbosity,
)
from gateway.config.entry import Effort
from gateway.errors import invalid, required
from gateway.neutral.requests import ChatRequest, Tool


class Function(WireModel):
    name: FunctionName
    description: str | None = None
    parameters: JsonObject | None = None
    strict: bool = False

    def to_tool(self, param: str) -> Tool:
        return checked_tool(self.name, self.description, self.parameters, self.strict, param)


class Custom(WireModel):
    name: FunctionName
    description: str | None = None
    format: InputFormat | None = None


class ListedTool(WireModel):
    type: Literal["function", "custom"] = "function"
    function: Function | None = None
    custom: Custom | None = None

    def to_tool(self, param: str) -> Tool:
        if self.type == "function":
            function = required(self.function, f"{param}.function")
            return function.to_tool(f"{param}.function.parameters")
        custom = required(self.custom, f"{param}.custom")
        return custom_tool(custom.name, custom.description, custom.format, f"{param}.custom")


class ChosenFunction(WireModel):
    name: Name


class NamedChoice(WireModel):
    function: ChosenFunction = Field(validation_alias=AliasChoices("function", "custom"))


class AllowedTools(WireModel):
    mode: Literal["auto", "required"]
    tools: list[NamedChoice] = Field(max_length=MAX_TOOLS, fail_fast=True)


class AllowedChoice(WireModel):
    allowed_tools: AllowedTools


class Prediction(WireModel):
    content: Content


class ChatCompletionRequest(ConversationBody):
    OTHER_NAMES = ConversationBody.OTHER_NAMES | {"n_predict": "max_tokens", "n_cmpl": "n"}
    UNSUPPORTED = ConversationBody.UNSUPPORTED | {
        "add_special_tokens": [False],
        "echo": [False],
        "best_of": [1],
        "functions": [[]],
        "function_call": ["none", "auto"],
        "modalities": [["text"], []],
        "audio": [],
        "web_search_options": [],
    }

    messages: list[WireMessage] = Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)
    stream_options: StreamOptions = StreamOptions()
    n: Choices = 1
    max_tokens: MaxTokens = None
    max_completion_tokens: MaxTokens = None
    logprobs: bool = False
    top_logprobs: TopLogprobs = 0
    top_candidates: TopLogprobs = Field(
        0, description="With logprobs: report what each token was drawn from, with so many rows."
    )
    tools: list[ListedTool] = Field([], max_length=MAX_TOOLS, fail_fast=True)
    tool_choice: Literal["none", "auto", "required"] | NamedChoice | AllowedChoice = "auto"
    parallel_tool_calls: bool = True
    response_format: ResponseFormat = ResponseFormat(type="text")
    reasoning_effort: Effort | None = None
    reasoning: Reasoning = Field(Reasoning(), description="As on Responses.")
    verbosity: Verbosity = "medium"
    add_generation_prompt: bool | None = None
    prediction: Prediction = Prediction(content=[])
    store: bool = False
    metadata: Metadata = {}

    @field_validator("top_logprobs", "top_candidates")
    @classmethod
    def _needs_logprobs(cls, count: int, info: ValidationInfo) -> int:
        if count and not info.data.get("logprobs"):
            raise ValueError("logprobs must be true when this is set")
        return count

    @property
    def holds_answer(self) -> bool:
        return self.store or not self.stream

    @property
    def ignored(self) -> list[str]:
        return [] if self.verbosity == "medium" else ["verbosity"]

    @property
    def continues(self) -> bool:
        return self.continue_final_message or self.messages[-1].partial or self.messages[-1].prefix

    def to_request(self, request_id: str) -> ChatRequest:
        if self.add_generation_prompt == self.continues:
            cause = "It must be false with continue_final_message, and true without"
            raise invalid("add_generation_prompt", cause, "unsupported_parameter")
        calls = (call for message in self.messages for call in message.tool_calls)
        check_arguments((call.function.arguments for call in calls if call.function), "messages")
        messages = [each.to_message(index) for index, each in enumerate(self.messages)]
        ignored = list(unread_paths(self.messages, "messages"))
        for index, message in enumerate(self.messages[:-1]):
            flags = (name for name in ("partial", "prefix") if getattr(message, name))
            ignored += [f"messages[{index}].{name}" for name in flags]
        return ChatRequest(
            ignored=shortened(ignored),
            id=request_id,
            conversation=request_id if self.store else "",
            messages=results_in_call_order(messages),
            choices=self.n,
            max_tokens=self.max_completion_tokens or self.max_tokens,
            top_logprobs=self.top_logprobs if self.logprobs else None,
            top_candidates=self.top_candidates,
            reasoning_effort=self.reasoning_effort or self.reasoning.effort or self.think_effort,
            answer_format=self.answer_format(self.response_format.to_format("response_format")),
            prediction=read_content(self.prediction.content, "system", "prediction.content").text,
            **self._tool_fields(),
            **self.generation_fields(),
        )

    def _tool_fields(self) -> dict[str, Any]:
        tools = [tool.to_tool(f"tools[{index}]") for index, tool in enumerate(self.tools)]
        match self.tool_choice:
            case NamedChoice(function=function):
                return tool_fields(tools, "required", [function.name], parallel=False)
            case AllowedChoice(allowed_tools=allowed):
                names = [tool.function.name for tool in allowed.tools]
                return tool_fields(tools, allowed.mode, names, parallel=self.parallel_tool_calls)
            case mode:
                return tool_fields(tools, mode, None, parallel=self.parallel_tool_calls)
