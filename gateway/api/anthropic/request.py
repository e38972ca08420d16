"""Anthropic's requests, and their translation to the neutral one."""

from dataclasses import replace
from typing import Any, Literal

from msgspec import structs
from pydantic import Field

from gateway.api.anthropic.blocks import Given, Texts
from gateway.api.anthropic.history import HistoryReader, InputMessage
from gateway.api.core import other_servers
from gateway.api.core.bodies import Name, RequestBody, WireModel
from gateway.api.core.content import MAX_MESSAGES
from gateway.api.core.generation import SamplingBody, StopStrings
from gateway.api.core.options import Options
from gateway.api.core.provenance import shortened
from gateway.api.core.tools import (
    MAX_TOOLS,
    FunctionName,
    JsonObject,
    check_schemas,
    checked_tool,
    tool_fields,
)
from gateway.config.entry import Defaults, Effort
from gateway.errors import invalid, missing, unsupported
from gateway.neutral.requests import AnswerFormat, ChatRequest, Message, Tool

HINTS = (
    "container",
    "context_management",
    "diagnostics",
    "fallbacks",
    "inference_geo",
    "mcp_servers",
    "resumption",
    "speed",
)


class ToolDefinition(WireModel):
    type: Name = "custom"
    name: FunctionName | None = None
    description: str | None = None
    input_schema: JsonObject | None = None
    strict: bool = False
    defer_loading: Given = False
    input_examples: Given = False

    def to_tool(self, param: str) -> Tool:
        if self.name is None or self.input_schema is None:
            raise missing(f"{param}.input_schema" if self.name else f"{param}.name")
        param = f"{param}.input_schema"
        return checked_tool(self.name, self.description, self.input_schema, self.strict, param)


class ToolChoice(WireModel):
    type: Literal["auto", "any", "tool", "none"]
    name: Name | None = None
    disable_parallel_tool_use: bool = False


class Thinking(WireModel):
    type: Literal["enabled", "adaptive", "between_tools", "disabled"]
    budget_tokens: int | None = Field(None, ge=0, lt=2**63)
    display: Name = "summarized"


class OutputFormat(WireModel):
    type: Literal["json_schema"]
    json_schema: JsonObject = Field(alias="schema")


class OutputConfig(WireModel):
    effort: Effort | None = None
    format: OutputFormat | None = None
    task_budget: Given = False


class UserMetadata(WireModel):
    user_id: Any = Field(None, description="The end user.")


class PromptBody(RequestBody):
    """The fields that shape the prompt. `count_tokens` takes only these."""

    UNSUPPORTED = {"compaction": [], "thread": []}

    messages: list[InputMessage] = Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)
    system: Texts = []
    tools: list[ToolDefinition] = Field([], max_length=MAX_TOOLS, fail_fast=True)
    tool_choice: ToolChoice = ToolChoice(type="auto")
    thinking: Thinking | None = None
    output_config: OutputConfig = OutputConfig()
    output_format: OutputFormat | None = Field(None, description="output_config.format's old name.")
    metadata: UserMetadata = UserMetadata()
    chat_template_kwargs: JsonObject = {}

    container: Given = False
    context_management: Given = False
    diagnostics: Given = False
    fallbacks: Given = False
    inference_geo: Given = False
    mcp_servers: Given = False
    resumption: Given = False
    speed: Given = False

    @classmethod
    def _present_fields(cls, body: dict[str, Any]) -> dict[str, Any]:
        fields = super()._present_fields(body)
        if isinstance(metadata := fields.get("metadata"), dict) and metadata.get("user_id"):
            fields["user"] = metadata["user_id"]
        return fields

    def translate(self, request_id: str, defaults: Defaults) -> tuple[ChatRequest, Options]:
        ignored = [name for name in HINTS if getattr(self, name)]
        ignored += ["output_config.task_budget"] if self.output_config.task_budget else []
        fields = self._thinking_fields(defaults, ignored) | self._tool_fields(ignored)
        deferred = {tool.name: tool for tool in fields["tools"] if tool.is_deferred}
        history = HistoryReader(ignored, deferred)
        messages = history.read(self.system, self.messages)
        # A compacted history can keep a tool's calls, and lose the result that loaded it.
        unloaded = {call.name for m in messages for call in m.tool_calls} - history.loaded_tools
        fields["tools"] = [
            structs.replace(tool, is_deferred=False) if tool.name in unloaded else tool
            for tool in fields["tools"]
        ]
        prefilled = self.messages[-1].role == "assistant" and _keep_prefill(messages)
        if not messages:
            raise invalid("messages", "They have no content")
        request = ChatRequest(
            id=request_id,
            messages=messages,
            continue_final_message=prefilled,
            answer_format=self._answer_format(),
            template_arguments=self.chat_template_kwargs,
            **fields,
        )
        options = self.options(
            reasoning_effort="thinking" if self.thinking else "output_config.effort",
            thinking_budget="thinking.budget_tokens",
            continue_final_message=f"messages[{len(self.messages) - 1}]",
        )
        return request, replace(options, ignored=tuple(shortened(ignored)))

    def _thinking_fields(self, defaults: Defaults, ignored: list[str]) -> dict[str, Any]:
        thinking, effort = self.thinking, self.output_config.effort
        if not thinking:
            return {"reasoning_effort": effort}
        if thinking.type == "disabled":
            ignored += ["output_config.effort"] if effort else []
            return {"reasoning_effort": "none"}
        ignored += ["thinking.type"] if thinking.type == "between_tools" else []
        ignored += ["thinking.display"] if thinking.display != "summarized" else []
        usual = None if defaults.reasoning_effort == "none" else defaults.reasoning_effort
        return {
            "reasoning_effort": effort or usual or "medium",
            "thinking_budget": thinking.budget_tokens,
        }

    def _tool_fields(self, ignored: list[str]) -> dict[str, Any]:
        tools = []
        # Without a tool of the client's that finds them, deferred ones could never be loaded.
        can_defer = any(t.type == "custom" and not t.defer_loading for t in self.tools)
        can_defer &= not any(tool.type.startswith("tool_search") for tool in self.tools)
        for index, tool in enumerate(self.tools):
            param = f"tools[{index}]"
            if tool.type != "custom":  # Anthropic runs it, or only its models know its schema
                ignored.append(param)
                continue
            defers = tool.defer_loading and can_defer and tool.name != self.tool_choice.name
            tools.append(structs.replace(tool.to_tool(param), is_deferred=defers))
            ignored += [f"{param}.defer_loading"] if tool.defer_loading and not defers else []
            ignored += [f"{param}.input_examples"] if tool.input_examples else []
        choice = self.tool_choice
        if choice.type != "tool":
            mode = "required" if choice.type == "any" else choice.type
            return tool_fields(tools, mode, None, parallel=not choice.disable_parallel_tool_use)
        if not choice.name:
            raise missing("tool_choice.name")
        if any(tool.name == choice.name and tool.type != "custom" for tool in self.tools):
            raise unsupported("tool_choice", "A call to one of Anthropic's own tools")
        return tool_fields(tools, "required", [choice.name], parallel=False)

    def _answer_format(self) -> AnswerFormat | None:
        if not (wanted := self.output_config.format or self.output_format):
            return None
        param = "output_config.format" if self.output_config.format else "output_format"
        check_schemas([wanted.json_schema], param)
        return AnswerFormat(wanted.json_schema, param)


class MessagesBody(PromptBody, SamplingBody):
    UNSUPPORTED = (
        PromptBody.UNSUPPORTED | other_servers.UNSUPPORTED | other_servers.ONLY_ON_OPENAI_ROUTES
    )

    max_tokens: int = Field(ge=0, lt=2**63, description="0 only fills the cache.")
    stop_sequences: StopStrings = []
    truncation: Literal["auto", "disabled"] | None = None

    def translate(self, request_id: str, defaults: Defaults) -> tuple[ChatRequest, Options]:
        request, options = super().translate(request_id, defaults)
        request = structs.replace(
            request,
            max_tokens=max(self.max_tokens, 1),  # reading a prompt ends in one token
            stop=self.stop_sequences,
            truncation=self.truncation,
            **self.sampling_fields(),
        )
        return request, options


def _keep_prefill(messages: list[Message]) -> bool:
    """Return whether a final assistant message can be continued. Remove an empty one."""
    if not messages or (last := messages[-1]).role != "assistant":
        return False
    if last.tool_calls:
        raise invalid(last.param, "Its tool_use needs a tool_result in a user message after it")
    if not (last.content or last.reasoning):
        messages.pop()
        return False
    return True
