"""What an answer may consist of. Its parser and its grammar are both built from this."""

from dataclasses import dataclass
from enum import Enum, auto

from gateway.chat.tools.format import ToolFormat
from gateway.neutral.requests import AnswerFormat

THINK, END_THINK, CALL = "<think>", "</think>", "<tool_call>"
CLOSING = f"\n{END_THINK}\n\n"  # as the models end a block themselves
MARKERS = [THINK, END_THINK, CALL, "</tool_call>"]


class Thinking(Enum):
    NONE = auto()
    POSSIBLE = auto()
    """The model may open a think block, as the first thing that it writes."""
    OPEN = auto()
    """The prompt ends inside one."""


@dataclass(frozen=True)
class AnswerShape:
    thinking: Thinking = Thinking.NONE
    thinking_budget: int | None = None
    tools: ToolFormat | None = None
    """Those that may be called."""
    call_required: bool = False
    call_forbidden: bool = False
    parallel_calls: bool = True
    answer_format: AnswerFormat | None = None
