"""OpenAI's chat completion request, and its translation to the neutral one."""

from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from gateway.api.core.bodies import Name, WireModel
from gateway.api.core.content import MAX_MESSAGES
from gateway.api.core.tools import (
    MAX_TOOLS,
    Function,
    JsonObject,
    check_arguments,
    results_in_call_order,
    tool_fields,
)
from gateway.api.openai.chat.messages import WireMessage
from gateway.api.openai.wire.content import Content, read_content
from gateway.api.openai.wire.generation import (
    Choices,
    GenerationBody,
    MaxTokens,
    Metadata,
    StreamOptions,
    ThinkingBudget,
    TopLogprobs,
)
from gateway.api.openai.wire.tools import JsonSchema, answer_format
from gateway.config.entry import Effort
from gateway.neutral.requests import ChatRequest

# vLLM's. They change the prompt, so they cannot be ignored.
TEMPLATE_OVERRIDES: dict[str, list[Any]] = {
    "add_generation_prompt": [True],
    "continue_final_message": [False],
    "chat_template": [],
}


class FunctionTool(WireModel):
    type: Literal["function"] = "function"
    function: Function


class ChosenFunction(WireModel):
    name: Name


class NamedChoice(WireModel):
    function: ChosenFunction


class AllowedTools(WireModel):
    mode: Literal["auto", "required"]
    tools: list[NamedChoice] = Field(max_length=MAX_TOOLS, fail_fast=True)


class AllowedChoice(WireModel):
    allowed_tools: AllowedTools


class ResponseFormat(WireModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None


class Prediction(WireModel):
    content: Content


class ChatCompletionRequest(GenerationBody):
    UNSUPPORTED = TEMPLATE_OVERRIDES | {
        "functions": [[]],
        "function_call": ["none", "auto"],
        "modalities": [["text"], []],
        "audio": [],
        "verbosity": ["medium"],
        "web_search_options": [],
    }

    messages: list[WireMessage] = Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)
    stream_options: StreamOptions = StreamOptions()
    n: Choices = 1
    max_tokens: MaxTokens | None = None
    max_completion_tokens: MaxTokens | None = None
    logprobs: bool = False
    top_logprobs: TopLogprobs = 0
    tools: list[FunctionTool] = Field([], max_length=MAX_TOOLS, fail_fast=True)
    tool_choice: Literal["none", "auto", "required"] | NamedChoice | AllowedChoice = "auto"
    parallel_tool_calls: bool = True
    response_format: ResponseFormat = ResponseFormat(type="text")
    reasoning_effort: Effort | None = None
    thinking_budget: ThinkingBudget | None = None
    chat_template_kwargs: JsonObject = {}
    prediction: Prediction = Prediction(content=[])
    truncation: Literal["auto", "disabled"] | None = None
    store: bool = False
    metadata: Metadata = {}

    @field_validator("top_logprobs")
    @classmethod
    def _needs_logprobs(cls, count: int, info: ValidationInfo) -> int:
        if count and not info.data.get("logprobs"):
            raise ValueError("logprobs must be true when this is set")
        return count

    @property
    def holds_answer(self) -> bool:
        return self.store or not self.stream

    def to_request(self, request_id: str) -> ChatRequest:
        wanted = self.response_format
        calls = (call for message in self.messages for call in message.tool_calls)
        check_arguments((call.function.arguments for call in calls), "messages")
        messages = [each.to_message(index) for index, each in enumerate(self.messages)]
        return ChatRequest(
            id=request_id,
            messages=results_in_call_order(messages),
            choices=self.n,
            max_tokens=self.max_completion_tokens or self.max_tokens,
            top_logprobs=self.top_logprobs if self.logprobs else None,
            template_arguments=self.chat_template_kwargs,
            reasoning_effort=self.reasoning_effort,
            answer_format=answer_format(wanted.type, wanted.json_schema, "response_format"),
            prediction=read_content(self.prediction.content, "system", "prediction.content")[0],
            thinking_budget=self.thinking_budget,
            truncation=self.truncation,
            **self._tool_fields(),
            **self.generation_fields(),
        )

    def _tool_fields(self) -> dict[str, Any]:
        tools = [
            tool.function.to_tool(f"tools[{index}].function")
            for index, tool in enumerate(self.tools)
        ]
        match self.tool_choice:
            case NamedChoice(function=function):
                return tool_fields(tools, "required", [function.name], parallel=False)
            case AllowedChoice(allowed_tools=allowed):
                names = [tool.function.name for tool in allowed.tools]
                return tool_fields(tools, allowed.mode, names, parallel=self.parallel_tool_calls)
            case mode:
                return tool_fields(tools, mode, None, parallel=self.parallel_tool_calls)
