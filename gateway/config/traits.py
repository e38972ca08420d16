"""What an engine declares of itself. The server reads this without importing the engine."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import Literal

GROUP = "gateway.engine_traits"


@dataclass(frozen=True, kw_only=True)
class EngineTraits:
    """Register one as a `gateway.engine_traits` entry point, under its engine's name.

    Its module is imported by the HTTP process, so it must import no model code.
    """

    task: Literal["generate", "classify"] = "generate"
    """A classifier can be the pre-filter, and is not one of `max_loaded_models`."""
    keys: tuple[str, ...] | None = None
    """The keys that its entries may have, besides those of every entry. None allows all."""
    default_backends: tuple[str, ...] = ()
    """For an entry that lists none. Empty means all that the machine has."""
    known_backends: tuple[str, ...] | None = None
    """Its backends on any machine, so that a misspelt one stops the start. None allows all."""
    builtin_sources: tuple[str, ...] = ()
    reads_hub: bool = False
    """Whether an address or a bare OWNER/REPO is turned into an `hf:` source for it."""
    truncates: bool = False
    """Whether it drops turns for `truncation: "auto"`. If not, it gets whole conversations."""


@cache
def engine_traits(engine: str) -> EngineTraits:
    for entry_point in entry_points(group=GROUP, name=engine):
        traits: EngineTraits = entry_point.load()
        return traits
    return EngineTraits()
