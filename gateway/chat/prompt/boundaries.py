"""Finds a prompt's boundaries, by rendering it again with a mark at each."""

import hashlib
from bisect import bisect_left
from functools import cache
from itertools import accumulate, takewhile

from msgspec.structs import replace

from gateway.chat.prompt.quoting import CUT, IMAGE
from gateway.chat.vocabulary import Vocabulary
from gateway.neutral.boundaries import Boundaries
from gateway.neutral.requests import Message

MARK = "\udffd"  # a lone surrogate, which no valid text holds
MOST_FRAMING = 16  # tokens from the end of an answer to the next user's words


def with_marks(messages: list[Message]) -> list[Message]:
    """Put a mark before the conversation's first words, and before those that follow an answer."""
    marked, last_role = [], None
    for message in messages:
        is_first = last_role is None and message.role != "system"
        follows_answer = last_role == "assistant" and message.role == "user"
        marked.append(_marked(message) if is_first or follows_answer else message)
        if message.role != "system":
            last_role = message.role
    return marked


def _marked(message: Message) -> Message:
    if message.name and message.role == "user":  # a name is rendered before the words
        return replace(message, name=MARK + message.name)
    images = [replace(image, offset=image.offset + 1) for image in message.images]
    return replace(message, content=MARK + message.content, images=images)


class BoundaryFinder:
    """Lines text up with tokens by their bytes, less the white space that templates trim."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._end_tokens, self._control_tokens = vocabulary.end_tokens, vocabulary.control_tokens
        self._ink = cache(lambda token: _ink(vocabulary.spelling(token)) if token >= 0 else b"")

    def find(
        self, marked_prompt: str, system: str, tokens: list[int], images: list[list[int]]
    ) -> Boundaries:
        """Find each mark among the tokens. Those past a place where the two differ are left out."""
        inks = list(map(self._ink, tokens))
        spelled, ends = b"".join(inks), list(accumulate(map(len, inks), initial=0))
        unused_images = iter(images)
        places, offset = [], 0
        for stretch in marked_prompt.replace(CUT, "").split(MARK)[:-1]:
            first, *after_images = stretch.split(IMAGE)
            ink = _ink(first.encode())
            for text in after_images:
                ink += b"".join(map(self._ink, next(unused_images, []))) + _ink(text.encode())
            if not spelled.startswith(ink, offset):
                break
            offset += len(ink)
            place = bisect_left(ends, offset)
            places.append(place if ends[place] == offset else place - 1)
        if not places:
            return Boundaries()
        answers = tuple(self._framing(tokens, each) for each in places[1:])
        return Boundaries(places[0], answers, self._salt(system, tokens[: places[0]]))

    def _salt(self, system: str, opening: list[int]) -> str:
        in_turn = takewhile(lambda token: token not in self._control_tokens, reversed(opening))
        ending = _ink(system.encode())[-8:]
        if ending and ending in b"".join(reversed(list(map(self._ink, in_turn)))):
            return hashlib.sha256(repr(opening).encode()).hexdigest()
        return ""

    def _framing(self, tokens: list[int], place: int) -> range:
        before = range(place - 1, max(place - MOST_FRAMING, 0), -1)
        return range(next((i for i in before if tokens[i] in self._end_tokens), place - 1), place)


def _ink(text: bytes) -> bytes:
    return b"".join(text.split())
