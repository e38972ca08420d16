"""What a chat template can express, found by trying it. Nothing here knows a model's name."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from gateway.chat.families.family import Family, Messages
from gateway.chat.families.generic import GENERIC
from gateway.chat.prompt.recognition import Render, recognised
from gateway.chat.prompt.roles import Roles
from gateway.chat.prompt.samples import THOUGHT, TOOL, TOOLS, conversation, text_at
from gateway.chat.prompt.schema_repairs import Repair, needed_repairs
from gateway.chat.prompt.template import ChatTemplate
from gateway.errors import GatewayError

EFFORTS = ["minimal", "low", "medium", "high", "xhigh", "max"]


@dataclass(frozen=True)
class Dialect:
    family: Family
    roles: Roles
    thinks: bool
    """Whether the template shows thinking. A model may still open a think block by itself."""
    efforts: list[str]
    """The levels of reasoning_effort that the template accepts."""
    takes_thoughts: bool
    """Whether the template accepts an earlier answer that has reasoning, and keeps its text."""
    shows_text_beside_call: bool
    named_roles: set[str]
    """The roles whose `name` the template writes."""
    no_tools: list[Any] | None
    """The value of `tools` for a request without any."""
    needs_whole_tools: bool
    """Whether the template fails on a tool with no description or no parameters."""
    schema_repairs: list[Repair]
    before_text: str
    """The last few characters that the template writes before an assistant's text."""

    @classmethod
    def of(cls, template: ChatTemplate) -> Self:
        def attempt(messages: Messages, tools: Any, arguments: dict[str, Any]) -> str:
            try:
                return template.render(messages, arguments, tools)
            except GatewayError:
                return ""

        asked = conversation("user")
        no_tools: list[Any] | None = None
        if not attempt(asked, None, {}) and attempt(asked, [], {}):
            no_tools = []

        def render(messages: Messages, tools: Any = None, **arguments: Any) -> str:
            return attempt(messages, tools or no_tools, arguments)

        family = recognised(render)
        answered = render(family.history(conversation("user assistant user")))
        thought = render(family.history(conversation("user assistant user", thinking=True)))
        called = conversation("user call tool")
        called[1]["content"] = text_at(1)
        efforts = [level for level in EFFORTS if render(asked, reasoning_effort=level)]
        bare = [{"type": "function", "function": {"name": TOOL.name}}]
        return cls(
            family,
            Roles.of(lambda messages: render(family.history(messages))),
            thinks=_thinks(family, render, thought),
            efforts=list(family.efforts) or efforts,
            takes_thoughts=text_at(1) in thought or text_at(1) not in answered,
            shows_text_beside_call=text_at(1) in render(family.history(called), TOOLS),
            named_roles=_named_roles(family, render),
            no_tools=no_tools,
            needs_whole_tools=bool(render(asked, TOOLS)) and not render(asked, bare),
            schema_repairs=needed_repairs(render),
            before_text=answered.partition(text_at(1))[0][-8:],
        )

    @property
    def has_native_tools(self) -> bool:
        return self.family.name != GENERIC.name

    @property
    def tool_format(self) -> Literal["native", "generic"]:
        return "native" if self.has_native_tools else "generic"

    @property
    def markers(self) -> list[str]:
        """All the markers that the family's parser must see."""
        tags = self.family.tags
        return [*self.family.markers, *([tags.start, tags.end] if tags else [])]

    def arranged(self, messages: Messages, tools: list[Any]) -> Messages:
        family, roles = self.family, self.roles
        if tools and family.tools_join_first_turn:
            roles = replace(roles, greeting=False)
        if self.has_native_tools:
            return family.history(roles.fitted(messages))
        return roles.fitted(family.history(messages))  # results have become the user's turns

    def thinking_arguments(self, effort: str | None) -> dict[str, Any]:
        if effort == "none":
            least = {"reasoning_effort": self.efforts[0]} if self.family.efforts else {}
            return {"enable_thinking": False, **least}
        if effort is None or not self.thinks:
            return {}
        # The level itself, else the next above it, else the highest.
        enough = [level for level in self.efforts if EFFORTS.index(level) >= EFFORTS.index(effort)]
        nearest = enough[:1] or self.efforts[-1:] or [effort]
        return {"enable_thinking": True, "reasoning_effort": nearest[0]}


def _named_roles(family: Family, render: Render) -> set[str]:
    messages = conversation("system user assistant user call tool")
    named = [message | {"name": f"probe_{message['role']}"} for message in messages]
    named[-1]["name"] = "probe_result"
    prompt = render(family.history(named), TOOLS)
    return {message["role"] for message in named if message["name"] in prompt}


def _thinks(family: Family, render: Render, earlier_thought: str) -> bool:
    if not (tags := family.tags):
        return False
    asked = conversation("user")
    on, off = (render(asked, enable_thinking=state).rstrip() for state in (True, False))
    switches = on.endswith(tags.start) or (on != off and off.endswith(tags.end))
    # Not the last turn: some templates give that a block though their model never writes one.
    block = rf"{re.escape(tags.start)}\s*({THOUGHT})?\s*{re.escape(tags.end)}\s*{text_at(1)}"
    return switches or bool(family.efforts or re.search(block, earlier_thought))
