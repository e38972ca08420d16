"""Whose words are in a user message."""

from dataclasses import dataclass

from gateway.neutral.requests import Message


@dataclass(frozen=True, eq=False, slots=True)
class Utterance:
    message: Message
    start: int
    end: int
    param: str
    author: str | None
    """The end user who wrote it, or "" if none is named. None is someone else, who has no id."""
    texts: tuple[str, ...]
    """What the pre-filter reads of it."""

    @property
    def written(self) -> str:
        return self.message.content[self.start : self.end]
