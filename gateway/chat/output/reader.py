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

    def put_back(self, text: str) -> None:
        self.unread = text + self.unread
        self.consumed -= len(text)

    def until(self, markers: Sequence[str], emit: Emit = len) -> Reading[str | None]:
        """Emit the text before the marker that ends first, and return that marker, if any."""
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
        """Consume `prefix` if it comes next, and return whether it did."""
        while True:
            text = self.unread.lstrip() if after_space else self.unread
            if text.startswith(prefix):
                self.take(len(self.unread) - len(text) + len(prefix))
                return True
            if self.ended or not prefix.startswith(text):
                return False
            yield

    def sees(self, prefixes: Sequence[str]) -> Reading[bool]:
        """Return whether one of the prefixes comes next, without consuming anything."""
        while not self.unread.startswith(tuple(prefixes)):
            if self.ended or not any(prefix.startswith(self.unread) for prefix in prefixes):
                return False
            yield
        return True

    def _start_of_possible(self, markers: Sequence[str]) -> int:
        text = self.unread
        first = len(text)
        for marker in markers:
            start = text.find(marker[:1], max(len(text) - len(marker), 0), first)
            while start >= 0 and not marker.startswith(text[start:]):
                start = text.find(marker[:1], start + 1, first)
            if start >= 0:
                first = start
        return first
