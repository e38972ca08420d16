"""What an answer may consist of. Its parser and its grammar are both built from this."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from gateway.chat.output.reader import Reader, Reading
from gateway.chat.tools.format import ToolFormat
from gateway.neutral.requests import AnswerFormat


@dataclass(frozen=True)
class ThinkTags:
    start: str
    end: str
    opening: str
    closing: str
    """`opening` and `closing` are `start` and `end` with all that the model writes around them."""


THINK_TAGS = ThinkTags("<think>", "</think>", "<think>\n", "\n</think>\n\n")
# Many families share these, and templates look for them in an assistant's earlier text.
COMMON_MARKERS = [THINK_TAGS.start, THINK_TAGS.end, "<tool_call>", "</tool_call>"]


class Thinking(Enum):
    NONE = auto()
    POSSIBLE = auto()
    """The model may open a think block, as the first thing that it writes."""
    OPEN = auto()
    """The prompt ends inside a think block."""
    CLOSED = auto()
    """The prompt ends with a think block's end tag, so white space may come before the text."""


@dataclass(frozen=True)
class MessageHeader:
    is_thought: bool = False
    tool: str | None = None


class Framing(Protocol):
    """For a family whose answer is a run of messages, each with a header that says what it is."""

    text_header: str
    end: str

    def read_header(self, reader: Reader) -> Reading[MessageHeader | None]: ...

    def rules(self, shape: "AnswerShape") -> list[str]:
        """Return Lark that defines `start`, using TEXT and the shape's `value` and `call` rules."""


@dataclass(frozen=True)
class AnswerShape:
    thinking: Thinking = Thinking.NONE
    doubts_thinking: bool = False
    """Nothing shows that the model thinks, so a block that never closes may be plain text."""
    thinking_budget: int | None = None
    tools: ToolFormat | None = None
    """The tools that may be called."""
    call_required: bool = False
    forbidden_call: str | None = None
    """The marker that opens a call, set when calls are forbidden."""
    parallel_calls: bool = True
    answer_format: AnswerFormat | None = None
    tags: ThinkTags = THINK_TAGS
    framing: Framing | None = None
    in_text: bool = False
    """The prompt ends inside the answer's text, past any header."""

    @property
    def is_free(self) -> bool:
        return not (self.answer_format or self.call_required)

    @property
    def closing(self) -> str:
        """The text that ends a think block. If only text can follow, it rules out another block."""
        header = self.framing.text_header if self.framing and not self.tools else ""
        return self.tags.closing + header
