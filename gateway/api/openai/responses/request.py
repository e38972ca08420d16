"""A request to the Responses API, and its translation to the neutral one."""

from functools import cached_property
from typing import Any, Literal

from pydantic import ConfigDict, Field, field_validator

from gateway.api.core.bodies import Name, WireModel
from gateway.api.core.options import Options
from gateway.api.core.parts import unread_paths
from gateway.api.core.provenance import shortened
from gateway.api.core.tools import (
    MAX_TOOLS,
    FunctionName,
    JsonObject,
    checked_tool,
    results_in_call_order,
    tool_fields,
)
from gateway.api.openai.responses.history import Chain
from gateway.api.openai.responses.items import (
    HOSTED_ITEM,
    Items,
    PlacedItem,
    qualified,
    to_messages,
)
from gateway.api.openai.wire.custom_tools import InputFormat, custom_tool
from gateway.api.openai.wire.formats import TextFormat
from gateway.api.openai.wire.generation import (
    ConversationBody,
    MaxTokens,
    Metadata,
    Reasoning,
    TopLogprobs,
    Verbosity,
)
from gateway.errors import missing, required, unsupported
from gateway.neutral.requests import ChatRequest, Message

MAX_LISTED_TOOLS = 4 * MAX_TOOLS  # with namespaces, and those that are left out
CALLABLE = ("function", "custom")


class ListedTool(WireModel):
    """A function, a custom tool, a namespace of them, or a tool of a kind that is left out."""

    model_config = ConfigDict(extra="allow")

    type: Name = "function"
    name: FunctionName | None = None
    description: str | None = None
    parameters: JsonObject | None = None
    strict: bool = False
    format: InputFormat | None = None
    tools: list["ListedTool"] = Field([], max_length=MAX_TOOLS, fail_fast=True)

    def echoed(self) -> dict[str, Any]:
        given = self.model_dump(exclude_unset=True)
        if self.type != "function":
            return given
        return {"type": self.type, "parameters": None, "strict": False} | given


class Chosen(WireModel):
    type: Name = "function"
    name: Name | None = None
    namespace: Name | None = None
    mode: Literal["auto", "required"] = "auto"
    tools: list["Chosen"] = Field([], max_length=MAX_TOOLS, fail_fast=True)

    def echoed(self) -> dict[str, Any]:
        return {"type": self.type} | self.model_dump(exclude_unset=True)


class TextOptions(WireModel):
    format: TextFormat = TextFormat(type="text")
    verbosity: Verbosity = "medium"

    def echoed(self) -> dict[str, Any]:
        named = {"name": "response"} if self.format.type == "json_schema" else {}
        given = self.format.model_dump(by_alias=True, exclude_none=True)
        return {"format": named | given, "verbosity": self.verbosity}


class ResponseRequest(ConversationBody):
    OTHER_NAMES = ConversationBody.OTHER_NAMES | dict.fromkeys(
        ["max_tokens", "n_predict"], "max_output_tokens"
    )
    UNSUPPORTED = ConversationBody.UNSUPPORTED | {
        "background": [False],
        "n": [1],
        "n_cmpl": [1],
        "conversation": [],
        "prompt": [],
        "context_management": [[]],
    }

    input: Items = []
    instructions: str | None = None
    previous_response_id: Name | None = None
    tools: list[ListedTool] = Field([], max_length=MAX_TOOLS, fail_fast=True)
    tool_choice: Literal["none", "auto", "required"] | Chosen = "auto"
    parallel_tool_calls: bool = True
    max_output_tokens: MaxTokens = None
    text: TextOptions = TextOptions()
    reasoning: Reasoning = Reasoning()
    include: list[Name] = Field([], max_length=64, fail_fast=True)
    top_logprobs: TopLogprobs = 0
    store: bool = True
    metadata: Metadata = {}

    @field_validator("tools", "tool_choice", mode="before")
    @classmethod
    def _few_in_all(cls, given: Any) -> Any:
        """Limit the total number of tools, since the limits on nested lists would multiply."""
        listed = list(given) if isinstance(given, list) else [given]
        for tool in listed:
            if len(listed) > MAX_LISTED_TOOLS:
                raise ValueError(f"Input should list at most {MAX_LISTED_TOOLS:,} tools in all")
            if isinstance(tool, dict) and isinstance(tool.get("tools"), list):
                listed += tool["tools"]
        return given

    @property
    def holds_answer(self) -> bool:
        return True  # a stream's last event repeats all of it

    @cached_property
    def flat_tools(self) -> list[tuple[str | None, ListedTool, str]]:
        """Every tool, as its namespace, the tool, and its field path."""
        flat: list[tuple[str | None, ListedTool, str]] = []
        for index, tool in enumerate(self.tools):
            param = f"tools[{index}]"
            if tool.type in (*CALLABLE, "namespace") and not tool.name:
                raise missing(f"{param}.name")
            if tool.type != "namespace":
                flat.append((None, tool, param))
            else:
                flat += [(tool.name, t, f"{param}.tools[{i}]") for i, t in enumerate(tool.tools)]
        return flat

    @cached_property
    def functions(self) -> dict[str, dict[str, str]]:
        """Maps the name that the model sees to the fields that name the function in a call."""
        return {
            qualified(space, tool.name): {"name": tool.name}
            | ({"namespace": space} if space else {})
            for space, tool, _ in self.flat_tools
            if tool.type in CALLABLE and tool.name
        }

    @property
    def ignored_tools(self) -> list[str]:
        return [
            tool.name or tool.type for _, tool, _ in self.flat_tools if tool.type not in CALLABLE
        ]

    @property
    def ignored(self) -> list[str]:
        hosted = [param for _, tool, param in self.flat_tools if tool.type not in CALLABLE]
        return hosted + ([] if self.text.verbosity == "medium" else ["text.verbosity"])

    def options(self, **field_names: str) -> Options:
        return super().options(messages="input", reasoning_effort="reasoning.effort", **field_names)

    def to_request(self, request_id: str, chain: Chain, own: list[PlacedItem]) -> ChatRequest:
        if not (messages := to_messages(chain.items + own)):
            raise missing("input")
        if self.instructions:
            messages.insert(0, Message("system", self.instructions, param="instructions"))
        logprobs = self.top_logprobs or "message.output_text.logprobs" in self.include
        ignored = [each.param for each in own if HOSTED_ITEM.fullmatch(each.item.kind)]
        ignored += ["previous_response_id"] if chain.has_expired_part else []
        return ChatRequest(
            ignored=shortened([*ignored, *unread_paths(self.input, "input")]),
            id=request_id,
            conversation=chain.link.first_id,
            truncated_messages=chain.truncated_messages,
            messages=results_in_call_order(messages),
            max_tokens=self.max_output_tokens,
            top_logprobs=self.top_logprobs if logprobs else None,
            reasoning_effort=self.reasoning.effort or self.think_effort,
            answer_format=self.answer_format(self.text.format.to_format("text.format")),
            **self._tool_fields(),
            **self.generation_fields(),
        )

    def _tool_fields(self) -> dict[str, Any]:
        tools = []
        # Templates have no place for a namespace, so its first function carries its description.
        about = {tool.name: tool.description for tool in self.tools if tool.type == "namespace"}
        for space, tool, param in self.flat_tools:
            if tool.type in CALLABLE:
                name = qualified(space, required(tool.name, f"{param}.name"))
                text, place = tool.description, f"{param}.parameters"
                if shared := about.pop(space, None):
                    text = f"{space}: {shared}\n\n{text or ''}".strip()
                if tool.type == "custom":
                    tools.append(custom_tool(name, text, tool.format, param))
                else:
                    tools.append(checked_tool(name, text, tool.parameters, tool.strict, place))
        choice, parallel = self.tool_choice, self.parallel_tool_calls
        if isinstance(choice, str):
            return tool_fields(tools, choice, None, parallel=parallel)
        if choice.type == "allowed_tools":
            names = [self._named(each) for each in choice.tools if each.type in CALLABLE]
            return tool_fields(tools, choice.mode, names, parallel=parallel)
        if choice.type not in CALLABLE:
            raise unsupported("tool_choice", f"A tool of type {choice.type!r}")
        return tool_fields(tools, "required", [self._named(choice)], parallel=False)

    def _named(self, choice: Chosen) -> str:
        """Return the chosen function's full name. A bare name will do if one namespace has it."""
        name, functions = qualified(choice.namespace, choice.name or ""), self.functions
        matches = [full for full, fields in functions.items() if fields["name"] == name]
        return matches[0] if len(matches) == 1 and name not in functions else name
