"""How many tokens a step may hold."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Limits:
    parallel: int
    prefill_alone: int
    """The most tokens in a step that keeps no stream waiting."""
    prefill_beside_streams: int
    drafted: int = 0
    """The most draft tokens in a step."""
    scored: int = 32
    """The most prompt tokens in a step whose logits are wanted."""
    sharing: bool = True
    lockstep: int = 0
    """For a recurrent model: the longest draft that it can take back."""


@dataclass(slots=True)
class Budget:
    """What is left of one step. Decode spends from it first, and prefill takes the rest.

    A decoding sequence's own next token is free, so that no stream ever waits for a step.
    """

    tokens: int
    """For prompts, and for the tokens that a grammar forced."""
    drafted: int
    scored: int
