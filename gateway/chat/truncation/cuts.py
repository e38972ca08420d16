"""Where to cut a conversation that has outgrown its context. Pure.

A cut changes the prompt's beginning, so all that is kept has to be computed again. Turns therefore
go in blocks. Blocks are counted off from the oldest turn, so a new turn moves none of them, and
the cut stays where it is until the context is full again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from gateway.chat.length import MAX_CHARACTERS_PER_TOKEN
from gateway.config.entry import DEFAULT_CONTEXT

# Shares of the context. A prompt swings between 35% and 75% of it, around 55%.
USUAL_ROOM = 1 / 4
MOST_ROOM = 1 / 2
BLOCK = 2 / 5

MOST_DROPPED = 3 / 4  # of the space that turns have, by one block
BLOCK_IMAGES = 8  # half of those that a request may have


@dataclass(frozen=True)
class TurnSize:
    text_tokens: int
    characters: int = 0
    images: int = 0
    image_tokens: int = 0
    """Old images are not read, so this may be 0 for them, and no block depends on it."""

    @property
    def tokens(self) -> int:
        return self.text_tokens + self.image_tokens


@dataclass(frozen=True)
class TokenSpace:
    context: int
    fixed: int
    """The tokens that stay in any case: the system messages and the tools."""
    max_tokens: int | None
    was_cut: bool = False
    """Whether older turns were dropped before the request came here."""

    @property
    def room(self) -> int:
        """The tokens to leave for the answer. An impossible `max_tokens` means no limit."""
        if self.max_tokens is None or self.fixed + self.max_tokens >= self.context:
            return self._usual_room
        asked = min(self.max_tokens, int(self.context * MOST_ROOM))
        return max(asked, self._usual_room) if self.was_cut else asked

    @property
    def for_turns(self) -> int:
        """The tokens that turns may take after a cut, the same for any modest `max_tokens`."""
        return self.context - self.fixed - max(self.room, self._usual_room)

    @property
    def _usual_room(self) -> int:
        return max(1, min(int(self.context * USUAL_ROOM), (self.context - self.fixed) // 2))


def choose_cut(turns: Sequence[TurnSize], space: TokenSpace, at_least: int = 0) -> int:
    """Return how many of the oldest turns to drop. The last stays, even if it leaves no room."""
    tokens = [turn.tokens for turn in turns]
    if not at_least and space.fixed + sum(tokens) + space.room <= space.context:
        return 0
    needed = min(max(at_least, oldest_within(tokens, space.for_turns)), len(turns) - 1)
    block = int(space.context * BLOCK)
    while block and block > space.for_turns * MOST_DROPPED:
        block //= 2
    weights = [_weight(turn, block) for turn in turns]
    chapters = chapter_starts([turn.characters for turn in turns], space.context)
    size = block
    while size:  # large images make a block more tokens than it weighs: then try smaller ones
        later = [start for start in _starts(weights, size, chapters) if start >= needed]
        if later and sum(tokens[needed : later[0]]) <= block:
            return later[0]
        size //= 2
    return needed


def oldest_within(sizes: Sequence[int], limit: int) -> int:
    """Return the first index from which all turns fit in the limit, or else the last index."""
    total = sum(sizes)
    for index, size in enumerate(sizes):
        if total <= limit:
            return index
        total -= size
    return len(sizes) - 1


def chapter_starts(characters: Sequence[int], context: int) -> list[int]:
    """Return the turns where the count of blocks restarts, so older ones need no tokenizing.

    The server takes an entry without a context to have the default, and its worker may find less.
    Both get the same chapters.
    """
    return _block_starts(characters, max(context, DEFAULT_CONTEXT) * MAX_CHARACTERS_PER_TOKEN)


def _weight(turn: TurnSize, block: int) -> int:
    """Weigh a turn by tokens, characters and images, so that no limit moves the cut each turn."""
    return max(
        turn.text_tokens,
        turn.characters // MAX_CHARACTERS_PER_TOKEN,
        turn.images * block // BLOCK_IMAGES,
    )


def _starts(weights: list[int], size: int, chapters: list[int]) -> list[int]:
    return [
        begin + start
        for begin, end in pairwise([*chapters, len(weights)])
        for start in _block_starts(weights[begin:end], size)
    ]


def _block_starts(weights: Sequence[int], size: int) -> list[int]:
    """Return where blocks start. Each takes as many turns as fit in `size`, and at least one."""
    starts, filled = [0], 0
    for index, weight in enumerate(weights):
        if index and filled + weight > size:
            starts.append(index)
            filled = 0
        filled += weight
    return starts
