"""What the scheduler knows of one answer. Others make a sequence; only the scheduler changes it."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto

from gateway.fairness.shares import Owner
from gateway.neutral.boundaries import Boundaries


class Phase(Enum):
    WAITING = auto()
    """It has no slot: it is new, or was preempted."""
    RESTORE = auto()
    """Its cells are being loaded from a cache tier, some blocks a step."""
    PREFILL = auto()
    """Its tokens are being computed, a chunk a step."""
    DECODE = auto()
    """Each step gives it at least one new token."""
    FINISHED = auto()


@dataclass(frozen=True, slots=True)
class Origin:
    """The request that a sequence's text came from. Files on disk expire and are erased by it."""

    conversation: str = ""
    """The id of the stored answer, or of the first response of its chain. Empty if none."""
    received: float = math.inf
    person: str = ""
    """The name under which its end user is erased. Empty if it names none."""
    last_message: range = range(0)
    """The positions of the last message's tokens."""

    @property
    def subjects(self) -> list[str]:
        """The names whose erasure takes this text with it."""
        return [each for each in (self.conversation, self.person) if each]


@dataclass(eq=False, slots=True)
class Sequence:
    """A prompt and the tokens generated after it so far.

    An image's cells are one negative number, repeated. They can be computed in slices, but are
    shared only whole, because the model gives them all one position.
    """

    tokens: list[int]
    owner: Owner = ("", "", "")
    """Its key, end user and request, between which slots, cells and prefill are shared."""
    namespace: str = ""
    """Only sequences of one namespace share cells."""
    origin: Origin = Origin()
    boundaries: Boundaries | None = None
    """Where it may share the cells of other people. None is anywhere."""
    checkpoints: set[int] = field(default_factory=set)
    """Lengths at which a recurrent state is saved, since later prompts may diverge there."""
    unscored: int | None = None
    """While its prompt is being scored: the first position whose logits are still wanted."""
    phase: Phase = field(default=Phase.WAITING, init=False)
    cached_tokens: int | None = field(default=None, init=False)
    """How many tokens were already cached when it first ran."""
    admitted_at: int = field(default=0, init=False)
    """Its length when it last got a slot."""
