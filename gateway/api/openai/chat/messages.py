"""A chat history as clients send it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from gateway.api.core.bodies import Name, WireModel
from gateway.api.core.parts import HistoryPart
from gateway.api.core.tools import FunctionName, is_cut_off, read_arguments
from gateway.api.openai.wire.content import Content, read_content
from gateway.errors import invalid, missing, required, unsupported
from gateway.neutral.requests import Message, ToolCall


class CalledFunction(WireModel):
    name: FunctionName
    arguments: Any = None


class CalledCustom(WireModel):
    name: FunctionName
    input: str = ""


class EarlierCall(HistoryPart):
    id: Name = ""
    function: CalledFunction | None = None
    custom: CalledCustom | None = None

    def unread_fields(self) -> Sequence[str]:
        return [*self.unread, *(["function.arguments"] if self._is_cut_off else [])]

    @cached_property
    def _is_cut_off(self) -> bool:
        return bool(self.function and is_cut_off(self.function.arguments))

    def to_call(self, param: str) -> ToolCall:
        if self.custom:
            return ToolCall(self.id, self.custom.name, {"input": self.custom.input})
        function = required(self.function, f"{param}.function")
        given = None if self._is_cut_off else function.arguments
        arguments = read_arguments(given, f"{param}.function.arguments")
        return ToolCall(self.id, function.name, arguments)


class WireMessage(HistoryPart):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Content | None = None
    name: Name | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[EarlierCall] = Field([], max_length=1024, fail_fast=True)
    tool_call_id: Name | None = None
    partial: bool = Field(False, description="On the last message: continue_final_message.")
    prefix: bool = Field(False, description="The same.")
    function_call: Any = None
    audio: Any = None

    def unread_fields(self) -> Sequence[str]:
        misplaced = {
            "tool_call_id": self.tool_call_id and self.role != "tool",
            "reasoning": self.reasoning
            and self.reasoning_content not in (None, "", self.reasoning),
            "audio": self.audio,
        }
        return [*self.unread, *(name for name in misplaced if misplaced[name])]

    def to_message(self, position: int) -> Message:
        param = f"messages[{position}]"
        if self.role == "function":
            raise unsupported(f"{param}.role", "The role function, which tool has replaced,")
        if self.function_call:
            raise unsupported(f"{param}.function_call")
        if self.audio and self.role != "assistant":
            raise unsupported(f"{param}.audio")
        if self.content is None and self.role == "user":
            raise missing(f"{param}.content")
        if self.tool_calls and self.role != "assistant":
            raise invalid(f"{param}.tool_calls", "Only an assistant message can have these")
        role = "system" if self.role == "developer" else self.role
        text, images, parts = read_content(self.content or [], role, f"{param}.content")
        reasoning_field = "reasoning_content" if self.reasoning_content else "reasoning"
        return Message(
            role,
            "\n".join(filter(None, [text, self.refusal])),
            self.name,
            reasoning=self.reasoning_content or self.reasoning,
            tool_calls=[
                call.to_call(f"{param}.tool_calls[{index}]")
                for index, call in enumerate(self.tool_calls)
            ],
            tool_call_id=self.tool_call_id,
            images=images,
            parts=parts,
            param=param,
            index=position,
            reasoning_param=f"{param}.{reasoning_field}",
        )
