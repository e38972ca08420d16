"""The parts of a history that a template has no place for, as field paths."""

from collections.abc import Callable, Iterator

from gateway.chat.output.shape import THINK_TAGS
from gateway.chat.prompt.dialect import Dialect
from gateway.chat.prompt.history import SPEAKERS
from gateway.chat.prompt.quoting import as_typed
from gateway.neutral.events import MOST_IGNORED
from gateway.neutral.requests import Message

SOUGHT_CHARACTERS = 64


def left_out(
    messages: list[Message], prompt: str, dialect: Dialect, normalise: Callable[[str], str]
) -> list[str]:
    finder = _Finder(as_typed(prompt), normalise)
    tags = dialect.family.tags or THINK_TAGS
    paths = list(_names(messages, dialect))
    for message in messages:
        if message.reasoning_param and finder.misses(message.reasoning or ""):
            paths.append(message.reasoning_param)
        if message.role != "assistant" or message.index is None:
            continue
        # As a turn of its own, text beside a call would teach the model to end its turn there.
        is_dropped = message.tool_calls and not dialect.shows_text_beside_call
        is_at_risk = message.tool_calls or tags.end in message.content
        text = message.content.strip().removeprefix(tags.start).partition(tags.end)[0].strip()
        if text and (is_dropped or (is_at_risk and finder.misses(text))):
            paths.append(f"{message.param}.content")
    return paths


def _names(messages: list[Message], dialect: Dialect) -> Iterator[str]:
    """Yield the paths of names that are not shown. A result named after its call is shown."""
    called = {call.name for message in messages for call in message.tool_calls}
    for message in messages:
        is_shown = message.role in (*SPEAKERS, *dialect.named_roles)
        if message.name and not (is_shown or (message.role == "tool" and message.name in called)):
            yield f"{message.param}.name"


class _Finder:
    """Searches the prompt for texts, since templates keep or drop them by place and arguments."""

    def __init__(self, prompt: str, normalise: Callable[[str], str]) -> None:
        self._prompt, self._normalise = prompt, normalise
        self._place = self._misses = 0

    def misses(self, text: str) -> bool:
        """Return whether the prompt lacks the text. Call this in the prompt's order.

        After more misses than can be reported, it stops searching and returns False.
        """
        start = self._normalise(text.strip()[:SOUGHT_CHARACTERS].partition("\n")[0])
        if self._misses > MOST_IGNORED:
            return False
        found = self._prompt.find(start, self._place)
        self._place, self._misses = max(self._place, found), self._misses + (found < 0)
        return found < 0
