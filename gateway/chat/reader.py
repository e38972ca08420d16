"""Lets a parser read text that is still being generated as if it were all there.

Each method is a generator, which yields when it needs more text. So where the text was cut into
tokens cannot change what a parser finds.
"""

from collections.abc import Callable, Generator, Sequence
from typing import TypeAlias, TypeVar

Result = TypeVar("Result")
Reading: TypeAlias = Generator[None, None, Result]
Emit = Callable[[str], object]


class Reader:
    def __init__(self, text: str = "", *, ended: bool = False) -> None:
        self.unread = text
        self.ended = ended
        self.consumed = 0

    def take(self, size: int) -> str:
        taken, self.unread = self.unread[:size], self.unread[size:]
        self.consumed += len(taken)
        return taken

    def until(self, markers: Sequence[str], emit: Emit = len) -> Reading[str | None]:
        """Emit the text before the marker that ends first, and return it. None is the end."""
        while True:
            found = [(at + len(m), at, m) for m in markers if (at := self.unread.find(m)) >= 0]
            if found:
                emit(self.take(min(found)[1]))
                return self.take(len(min(found)[2]))
            emit(self.take(self._start_of_possible(() if self.ended else markers)))
            if self.ended:
                return None
            yield

    def text_until(self, marker: str) -> Reading[str | None]:
        parts: list[str] = []
        return "".join(parts) if (yield from self.until([marker], parts.append)) else None

    def skip_space(self) -> Reading[None]:
        while True:
            self.take(len(self.unread) - len(self.unread.lstrip()))
            if self.unread or self.ended:
                return
            yield

    def skip(self, prefix: str, *, after_space: bool = False) -> Reading[bool]:
        """Consume the prefix if the text goes on with it. If not, consume nothing."""
        while True:
            text = self.unread.lstrip() if after_space else self.unread
            if text.startswith(prefix):
                self.take(len(self.unread) - len(text) + len(prefix))
                return True
            if self.ended or not prefix.startswith(text):
                return False
            yield

    def _start_of_possible(self, markers: Sequence[str]) -> int:
        for start in range(len(self.unread) if markers else 0):
            tail = self.unread[start:]
            if any(marker.startswith(tail) for marker in markers):
                return start
        return len(self.unread)
