"""What a tool call format provides."""

from abc import ABC, abstractmethod

from gateway.chat.output.lark import Check, literal
from gateway.chat.output.reader import Emit, Reader, Reading
from gateway.neutral.requests import Tool


class ToolFormat(ABC):
    """By default a call begins with its `opener`, anywhere in the text.

    In the grammar, TEXT is any text, and `call` is the rule of any one tool.
    """

    opener: str
    separator = ""
    """The text between two calls."""

    def __init__(self, tools: list[Tool]) -> None:
        self.by_name = {tool.name: tool for tool in tools}

    @abstractmethod
    def read_call(self, reader: Reader, begin: Emit, arguments: Emit) -> Reading[bool]:
        """Read what follows the opener, and say whether it was whole.

        `begin` gets the name, then `arguments` the pieces of a JSON object.
        """

    @abstractmethod
    def rules(self, rule: str, tool: Tool, check: Check) -> str:
        """Return Lark for what follows the opener in a call of the tool.

        It defines `rule`, and names that start with it. It raises Unenforceable rather than
        leave a keyword unenforced.
        """

    def read_text(self, reader: Reader, stop: list[str], emit: Emit) -> Reading[str | None]:
        """Emit the text before a call or a stop string, and return the opener or that string."""
        return reader.until([self.opener, *stop], emit)

    def read_opening(self, reader: Reader, *, required: bool) -> Reading[bool]:
        """Read the start of an answer that is not free text, and return whether it is a call."""
        return reader.skip(self.opener)

    def free_rules(self, rules: dict[str, Tool], *, parallel: bool) -> list[str]:
        """Return Lark that defines `answer` as text with any calls. `rules` has tools by rule."""
        answer = "(before_call call)* TEXT" if parallel else "TEXT | before_call call"
        return [f"answer: {answer}", f"before_call[lazy]: TEXT {literal(self.opener)}"]

    def only_calls(self, *, parallel: bool, required: bool) -> str:
        """Return Lark for an answer of nothing but calls."""
        more = f" ({literal(self.separator + self.opener)} call)*" if parallel else ""
        return f"{literal(self.opener)} call{more}"
