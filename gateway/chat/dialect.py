"""What a chat template can express, found by trying it. Nothing here knows a model's name."""

from dataclasses import dataclass
from typing import Any, Self

from gateway.chat.shape import CALL, END_THINK, THINK, Thinking
from gateway.chat.template import ChatTemplate
from gateway.chat.tools.format import ToolFormat
from gateway.chat.tools.json_format import JsonFormat
from gateway.chat.tools.xml_format import XmlFormat
from gateway.errors import GatewayError

EFFORTS = ["minimal", "low", "medium", "high", "xhigh", "max"]
_WORD = "probe7f3a"
_USER = {"role": "user", "content": "Hi"}


@dataclass(frozen=True)
class Dialect:
    tool_format: type[ToolFormat] | None
    thinks: bool
    efforts: list[str]
    """The levels of reasoning_effort that it does not refuse."""
    takes_late_system: bool

    @classmethod
    def of(cls, template: ChatTemplate) -> Self:
        def render(*messages: dict[str, Any], tools: Any = None, **arguments: Any) -> str:
            try:
                return template.render(list(messages), arguments, tools)
            except GatewayError:
                return ""

        function = {"name": _WORD, "description": "", "parameters": {"properties": {}}}
        offered = render(_USER, tools=[{"type": "function", "function": function}])
        tool_format: type[ToolFormat] | None = None
        if _WORD in offered and CALL in offered:
            tool_format = XmlFormat if "<function=" in offered else JsonFormat
        on, off = (render(_USER, enable_thinking=state).rstrip() for state in (True, False))
        system = {"role": "system", "content": _WORD}
        return cls(
            tool_format,
            thinks=on.endswith(THINK) or (on != off and off.endswith(END_THINK)),
            efforts=[level for level in EFFORTS if render(_USER, reasoning_effort=level)],
            takes_late_system=render(system, system, _USER, system).count(_WORD) == 3,
        )

    def thinking_arguments(self, effort: str | None) -> dict[str, Any]:
        if effort is None or effort == "none":
            return {"enable_thinking": False} if effort else {}
        if not self.thinks:
            message = "reasoning_effort: This model does not think. Only none is supported."
            raise GatewayError(message, param="reasoning_effort", code="unsupported_parameter")
        # The level itself, else the next above it, else the highest.
        enough = [level for level in self.efforts if EFFORTS.index(level) >= EFFORTS.index(effort)]
        nearest = enough[:1] or self.efforts[-1:] or [effort]
        return {"enable_thinking": True, "reasoning_effort": nearest[0]}

    def thinking_after(self, prompt: str) -> Thinking:
        if prompt.rstrip().endswith(THINK):
            return Thinking.OPEN
        closed = prompt.rstrip().endswith(END_THINK)
        return Thinking.POSSIBLE if self.thinks and not closed else Thinking.NONE
