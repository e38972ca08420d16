"""Which sessions must go so that another fits. Pure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

Key = TypeVar("Key")


@dataclass(frozen=True)
class Resident:
    memory: int
    counted: bool = True
    """Whether the session counts towards `max_loaded_models`. A classifier does not."""
    pinned: bool = False
    leaving: bool = False
    busy: bool = False
    last_used: float = 0


@dataclass(frozen=True)
class ResidencyLimits:
    models: int | None
    memory: int | None

    def too_many(self, residents: Iterable[Resident]) -> bool:
        return self.models is not None and sum(each.counted for each in residents) > self.models

    def too_large(self, residents: Iterable[Resident]) -> bool:
        return self.memory is not None and sum(each.memory for each in residents) > self.memory

    def holds(self, residents: list[Resident]) -> bool:
        return not (self.too_many(residents) or self.too_large(residents))


def victims(
    residents: Mapping[Key, Resident], newcomer: Resident, budget: ResidencyLimits
) -> list[Key] | None:
    """Choose sessions to unload: those leaving, then idle, then busy, least recently used first.

    None means that the newcomer can never fit.
    """
    staying = [newcomer, *(each for each in residents.values() if each.pinned)]
    if not budget.holds(staying):
        return None

    def worth(key: Key) -> tuple[bool, bool, float]:
        return not residents[key].leaving, residents[key].busy, residents[key].last_used

    going = []
    for key in sorted((key for key in residents if not residents[key].pinned), key=worth)[::-1]:
        if budget.holds([*staying, residents[key]]):
            staying.append(residents[key])
        else:
            going.append(key)
    return going


def idle_victims(residents: Mapping[Key, Resident], shortfall: int) -> list[Key]:
    """Choose idle sessions until they free `shortfall` bytes, starting with those leaving."""
    idle = [key for key, each in residents.items() if not (each.busy or each.pinned)]
    idle.sort(key=lambda key: (not residents[key].leaving, residents[key].last_used))
    going = []
    for key in idle:
        if shortfall > 0:
            going.append(key)
            shortfall -= residents[key].memory
    return going
