"""What a tool call format provides."""

from abc import ABC, abstractmethod

from gateway.chat.lark import Check
from gateway.chat.reader import Emit, Reader, Reading
from gateway.neutral.requests import Tool

END_CALL = "</tool_call>"


class ToolFormat(ABC):
    """Both methods cover what follows `<tool_call>`, up to and with `</tool_call>`."""

    def __init__(self, tools: list[Tool]) -> None:
        self.by_name = {tool.name: tool for tool in tools}

    @abstractmethod
    def read_call(self, reader: Reader, begin: Emit, arguments: Emit) -> Reading[bool]:
        """Give `begin` the name, then `arguments` the pieces of a JSON object. Was it whole?"""

    @abstractmethod
    def rules(self, rule: str, tool: Tool, check: Check) -> str:
        """Lark for a call of the tool.

        It defines `rule`, and names that start with it. It may raise Unenforceable.
        """
