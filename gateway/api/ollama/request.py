"""Ollama's requests to generate, and their translation to the neutral ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from gateway.api.core.bodies import Name, WireModel
from gateway.api.core.content import MAX_MESSAGES, MAX_PARTS
from gateway.api.core.generation import effort_of
from gateway.api.core.options import Options
from gateway.api.core.parts import HistoryPart, unread_paths
from gateway.api.core.provenance import shortened
from gateway.api.core.tools import (
    MAX_TOOLS,
    FunctionName,
    JsonObject,
    check_schemas,
    checked_tool,
    results_in_call_order,
    tool_fields,
)
from gateway.api.ollama.fields import OllamaBody
from gateway.config.entry import Effort
from gateway.errors import invalid, unsupported
from gateway.neutral.requests import (
    AnswerFormat,
    ChatRequest,
    Image,
    Message,
    TextRequest,
    ToolCall,
)


class Function(WireModel):
    name: FunctionName
    description: str | None = None
    parameters: JsonObject | None = None


class ListedTool(WireModel):
    type: Literal["function"] = "function"
    function: Function


class CalledFunction(WireModel):
    name: FunctionName
    arguments: JsonObject = {}


class EarlierCall(HistoryPart):
    id: Name = ""
    function: CalledFunction


def _lowered(role: Any) -> Any:
    return role.lower() if isinstance(role, str) else role


class OllamaMessage(HistoryPart):
    role: Annotated[Literal["system", "user", "assistant", "tool"], BeforeValidator(_lowered)]
    content: str = ""
    thinking: str | None = None
    images: list[str] = Field([], max_length=MAX_PARTS, fail_fast=True)
    tool_calls: list[EarlierCall] = Field([], max_length=MAX_PARTS, fail_fast=True)
    tool_name: Name | None = None
    tool_call_id: Name | None = None

    def to_message(self, index: int) -> Message:
        param = f"messages[{index}]"
        if self.images and self.role == "system":
            raise invalid(f"{param}.images", "A system message cannot hold an image")
        if self.tool_calls and self.role != "assistant":
            raise invalid(f"{param}.tool_calls", "Only an assistant message can have these")
        calls = [ToolCall(c.id, c.function.name, c.function.arguments) for c in self.tool_calls]
        return Message(
            self.role,
            self.content,
            self.tool_name if self.role == "tool" else None,
            reasoning=self.thinking,
            tool_calls=calls,
            tool_call_id=self.tool_call_id,
            images=_images(self.images, f"{param}.images"),
            param=param,
            index=index,
            reasoning_param=f"{param}.thinking",
        )


def _images(encoded: list[str], param: str) -> list[Image]:
    """Ollama puts a message's images before its text."""
    return [
        Image(0, url=f"data:;base64,{data}", param=f"{param}[{index}]")
        for index, data in enumerate(encoded)
    ]


class GenerationBody(OllamaBody):
    UNSUPPORTED = {"_debug_render_only": [False]}

    stream: bool = True
    think: bool | Effort | None = None
    format: Literal["", "json"] | JsonObject = ""
    shift: bool = False
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)

    def pipeline_options(
        self, context: int | None, ignored: Sequence[str] = (), **field_names: str
    ) -> Options:
        unmet = [*ignored, *["shift"] * self.shift]
        options = super().pipeline_options(context, unmet, reasoning_effort="think", **field_names)
        return replace(options, streams=self.stream, holds_answer=not self.stream)

    def generation_fields(self) -> dict[str, Any]:
        schema = self.format if isinstance(self.format, dict) else {"type": "object"}
        check_schemas([schema], "format")
        return self.model_options.generation_fields() | {
            "answer_format": AnswerFormat(schema, "format") if self.format else None,
            "top_logprobs": self.top_logprobs if self.logprobs else None,
        }

    def chat_fields(self) -> dict[str, Any]:
        truncation = {None: None, True: "auto", False: "disabled"}[self.truncate]
        thinking = {"reasoning_effort": effort_of(self.think), "truncation": truncation}
        return self.generation_fields() | thinking


class ChatBody(GenerationBody):
    messages: list[OllamaMessage] = Field([], max_length=MAX_MESSAGES, fail_fast=True)
    tools: list[ListedTool] = Field([], max_length=MAX_TOOLS, fail_fast=True)

    def to_request(self, request_id: str) -> ChatRequest | None:
        """Return None for a request that only loads or unloads the model."""
        if not self.messages:
            return None
        tools = [
            checked_tool(
                f.name, f.description, f.parameters, False, f"tools[{n}].function.parameters"
            )
            for n, f in enumerate(tool.function for tool in self.tools)
        ]
        messages = [each.to_message(index) for index, each in enumerate(self.messages)]
        last = messages[-1]
        return ChatRequest(
            id=request_id,
            messages=results_in_call_order(messages),
            ignored=shortened(list(unread_paths(self.messages, "messages"))),
            continue_final_message=last.role == "assistant" and not last.tool_calls,
            **tool_fields(tools, "auto", None, parallel=True),
            **self.chat_fields(),
        )


class GenerateBody(GenerationBody):
    UNSUPPORTED = GenerationBody.UNSUPPORTED | {"template": [""], "context": [[]]}

    prompt: str = ""
    suffix: str = ""
    system: str = ""
    raw: bool = False
    images: list[str] = Field([], max_length=MAX_PARTS, fail_fast=True)

    @property
    def is_bare(self) -> bool:
        """Whether the prompt gets no chat template."""
        return self.raw or bool(self.suffix)

    def pipeline_options(
        self, context: int | None, ignored: Sequence[str] = (), **field_names: str
    ) -> Options:
        unmet = [name for name in ("think", "truncate") if self.is_bare and getattr(self, name)]
        return super().pipeline_options(context, unmet, messages="prompt")

    def to_request(self, request_id: str) -> ChatRequest | TextRequest | None:
        if not (self.prompt or self.suffix or self.images):
            return None
        if self.is_bare:
            if given := next((name for name in ("system", "images") if getattr(self, name)), None):
                raise unsupported(given, "With raw or suffix, this field")
            fields = self.generation_fields()
            return TextRequest(id=request_id, prompts=[self.prompt], suffix=self.suffix, **fields)
        messages = [Message("system", self.system, param="system")] if self.system else []
        images = _images(self.images, "images")
        messages.append(Message("user", self.prompt, images=images, param="prompt", index=0))
        return ChatRequest(id=request_id, messages=messages, **self.chat_fields())
