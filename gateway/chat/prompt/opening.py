"""What follows the template's last word in a prompt, and so how the answer begins."""

from dataclasses import replace

from gateway.chat.output.shape import THINK_TAGS, AnswerShape, Thinking
from gateway.chat.prompt.dialect import Dialect
from gateway.errors import invalid
from gateway.neutral.requests import ChatRequest, Message

SWITCH = "chat_template_kwargs.enable_thinking"


def final_message(request: ChatRequest, dialect: Dialect) -> Message | None:
    """Return the message that the answer continues, if the request asks for that."""
    if not request.continue_final_message:
        return None
    final, param = request.messages[-1], "continue_final_message"
    if final.role != "assistant":
        raise invalid(param, "The last message must be the assistant's")
    may_call = request.tools and request.tool_choice != "none"
    if final.tool_calls or (may_call and dialect.family.tool_format.opener in final.content):
        raise invalid(param, "A message with a tool call cannot be continued")
    if final.content and (request.answer_format or request.tool_choice == "required"):
        raise invalid(param, "A message cannot be continued under a schema or a forced tool call")
    return final


class Opening:
    def __init__(self, request: ChatRequest, dialect: Dialect, prompt: str) -> None:
        self.prompt = prompt
        self.ignored: list[str] = []
        self._request, self._dialect = request, dialect
        self._shape = _shape(request, dialect)
        self._in_text = False
        tags, ending = self._shape.tags, prompt[-200:].rstrip()
        if ending.endswith(tags.start):
            self._thinking = Thinking.OPEN
        elif ending.endswith(tags.end):
            self._thinking = Thinking.CLOSED if prompt.endswith(tags.end) else Thinking.NONE
        else:
            self._thinking = Thinking.POSSIBLE if dialect.family.tags else Thinking.NONE

    def carry_on(self, reasoning: str, text: str) -> None:
        """Continue the answer from this quoted text, or from the reasoning if there is no text."""
        tags = self._shape.tags
        if self._may_think and text.lstrip().startswith(tags.start):  # it has its own block
            thought, closed, text = text.lstrip().removeprefix(tags.start).partition(tags.end)
            self._open_block()
            self.prompt += thought.lstrip("\n") + closed + text
            if closed:
                self._thinking, self._in_text = Thinking.NONE, True
            return
        if reasoning and self._may_think and (self._dialect.thinks or not text):
            self._open_block()
            self.prompt += reasoning
        if text:
            self._close_block()
            if self._shape.framing and not self._in_text:
                self.prompt += self._shape.framing.text_header
            lead = self._dialect.before_text
            if self.prompt.endswith(lead.rstrip()) and not text[0].isspace():
                self.prompt += lead.removeprefix(lead.rstrip())  # as after Llama 2's [/INST]
            self.prompt += text
            self._thinking, self._in_text = Thinking.NONE, True

    def finish(self) -> AnswerShape:
        """Apply the request's hints, list the unmet ones in `ignored`, and return the shape."""
        request, shape = self._request, self._shape
        switch = request.template_arguments.get("enable_thinking")
        effort, budget = request.reasoning_effort, shape.thinking_budget
        if budget == 0 or switch is False or (effort == "none" and switch is None):
            self._close_block()
            budget = 0  # for a model that opens a block though its template shows none
        if self._thinking is Thinking.POSSIBLE and not (self._dialect.thinks or shape.is_free):
            self._thinking = Thinking.NONE
        thinks = self._thinking is Thinking.OPEN or (self._may_think and self._dialect.thinks)
        unmet = {
            "reasoning_effort": effort is not None and (effort != "none") != thinks,
            "thinking_budget": bool(shape.thinking_budget) and not self._dialect.thinks,
            SWITCH: switch is True and not thinks,
            "tools": bool(request.tools) and request.tool_choice == "none",
        }
        self.ignored = [name for name in unmet if unmet[name]]
        return replace(
            shape,
            thinking=self._thinking,
            doubts_thinking=self._thinking is Thinking.POSSIBLE and not thinks,
            thinking_budget=budget,
            in_text=self._in_text,
        )

    @property
    def _may_think(self) -> bool:
        return self._thinking in (Thinking.POSSIBLE, Thinking.OPEN)

    def _open_block(self) -> None:
        if self._thinking is Thinking.POSSIBLE:
            self.prompt += self._shape.tags.opening
            self._thinking = Thinking.OPEN

    def _close_block(self) -> None:
        if self._dialect.thinks:
            self._open_block()
        if self._thinking is Thinking.OPEN:
            shape = self._shape
            self.prompt += shape.closing
            self._in_text = shape.closing != shape.tags.closing
            self._thinking = Thinking.NONE if self.prompt[-1].isspace() else Thinking.CLOSED


def _shape(request: ChatRequest, dialect: Dialect) -> AnswerShape:
    family = dialect.family
    offered = request.tools if request.tool_choice != "none" else []
    usable = [tool for tool in offered if tool.name in (request.allowed_tools or [tool.name])]
    return AnswerShape(
        thinking_budget=None if request.thinking_budget == -1 else request.thinking_budget,
        tools=family.tool_format(usable) if usable else None,
        call_required=request.tool_choice == "required",
        forbidden_call=family.tool_format.opener if request.tools and not offered else None,
        parallel_calls=request.parallel_tool_calls,
        answer_format=request.answer_format,
        tags=family.tags or THINK_TAGS,
        framing=family.framing,
    )
