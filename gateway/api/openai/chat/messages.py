"""A chat history as clients send it."""

from typing import Any, Literal

from pydantic import Field

from gateway.api.core.bodies import Name, WireModel
from gateway.api.core.tools import FunctionName, read_arguments
from gateway.api.openai.wire.content import Content, read_content
from gateway.errors import invalid, missing, unsupported
from gateway.neutral.requests import Message, ToolCall


class CalledFunction(WireModel):
    name: FunctionName
    arguments: Any = None


class EarlierCall(WireModel):
    id: Name = ""
    function: CalledFunction

    def to_call(self, param: str) -> ToolCall:
        arguments = read_arguments(self.function.arguments, f"{param}.function.arguments")
        return ToolCall(self.id, self.function.name, arguments)


class WireMessage(WireModel):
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

    def to_message(self, position: int) -> Message:
        param = f"messages[{position}]"
        if self.role == "function":
            raise unsupported(f"{param}.role", "The role function, which tool has replaced,")
        for field in ("function_call", "audio"):
            if getattr(self, field):
                raise unsupported(f"{param}.{field}")
        if self.content is None and self.role == "user":
            raise missing(f"{param}.content")
        if self.tool_calls and self.role != "assistant":
            raise invalid(f"{param}.tool_calls", "Only an assistant message can have these")
        role = "system" if self.role == "developer" else self.role
        text, images = read_content(self.content or [], role, f"{param}.content")
        return Message(
            role,
            text or self.refusal or "",
            self.name,
            reasoning=self.reasoning_content or self.reasoning,
            tool_calls=[
                call.to_call(f"{param}.tool_calls[{index}]")
                for index, call in enumerate(self.tool_calls)
            ],
            tool_call_id=self.tool_call_id,
            images=images,
            param=param,
            index=position,
        )
