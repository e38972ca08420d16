"""A conversation as turns, which truncation keeps or drops whole."""

from itertools import pairwise

from msgspec.structs import replace

from gateway.chat.length import MAX_CHARACTERS_PER_TOKEN, after_truncation, check_characters
from gateway.chat.truncation.cuts import chapter_starts, oldest_within
from gateway.neutral.requests import ChatRequest, Image, Message

MOST_LASTING_NOTES = 8


class Turns:
    """A turn is a user message and all that follows it, up to the next one.

    System messages belong to none, and stay. But a client that adds a note to every turn would fill
    the context with them, so past a few, those after the first answer go with their turns.
    """

    def __init__(self, request: ChatRequest) -> None:
        self._request = request
        self._starts = _turn_starts(request.messages)
        self._lasting = _lasting(request.messages)
        self.messages = [
            [request.messages[index] for index in range(start, end) if index not in self._lasting]
            for start, end in pairwise([*self._starts, len(request.messages)])
        ]
        self.characters = [sum(message.characters for message in turn) for turn in self.messages]
        self.last = len(self._starts) - 1

    def without(self, count: int) -> ChatRequest:
        """Return the request without its oldest `count` turns."""
        request, start = self._request, self._starts[count]
        while start and request.messages[start - 1].role == "system":
            start -= 1  # a note before the user's message is about that message
        older = request.messages[:start]
        instructions = [message for index, message in enumerate(older) if index in self._lasting]
        dropped = sum(message.role != "system" for message in older)
        return replace(
            request,
            messages=instructions + request.messages[start:],
            truncated_messages=request.truncated_messages + dropped,
        )

    def past_character_limit(self, context: int) -> int:
        """Count the turns that must go to meet the character limit, whatever their tokens."""
        fixed = self._request.characters - sum(self.characters)
        return oldest_within(self.characters, context * MAX_CHARACTERS_PER_TOKEN - fixed)


def shortened_for(context: int, request: ChatRequest) -> tuple[ChatRequest, list[Image]]:
    """Do the part of truncation that needs no tokenizer, so that an engine's work has a bound.

    It returns the chapters that the cut depends on, and the images whose turns may be dropped.
    """
    turns = Turns(request)
    with after_truncation():
        check_characters(turns.without(turns.last).characters, context)
    oldest = turns.past_character_limit(context)
    first = max(start for start in chapter_starts(turns.characters, context) if start <= oldest)
    older = [message for turn in turns.messages[first:-1] for message in turn]
    return turns.without(first), [image for message in older for image in message.images]


def _lasting(messages: list[Message]) -> set[int]:
    """Return the indexes of the system messages that are never dropped."""
    roles = [message.role for message in messages]
    answered = roles.index("assistant") if "assistant" in roles else len(roles)
    system = {index for index, role in enumerate(roles) if role == "system"}
    notes = {index for index in system if index > answered}
    return system if len(notes) <= MOST_LASTING_NOTES else system - notes


def _turn_starts(messages: list[Message]) -> list[int]:
    """Return where each turn starts. A user message between a call and its result starts none."""
    starts, begun = [0], False
    calls: dict[str | None, int] = {}
    latest_call = None
    for index, message in enumerate(messages):
        if message.role == "user" and begun:
            starts.append(index)
        elif message.tool_calls:
            calls |= {call.id: index for call in message.tool_calls}
            latest_call = index
        elif message.role == "tool" and latest_call is not None:
            called = calls.get(message.tool_call_id, latest_call)
            while starts[-1] > called:
                starts.pop()
        begun = begun or message.role != "system"
    return starts
