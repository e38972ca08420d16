"""Chooses who is served next, by start-time fair queueing at each level of an owner's path."""

from collections.abc import Callable
from dataclasses import dataclass, field

Owner = tuple[str, ...]
"""From the widest to the narrowest, such as a key, one of its users, and one of their requests.

All owners of one `FairShares` have the same length, and none that has no work is remembered.
"""


def prefixes(owner: Owner) -> list[Owner]:
    """Return the owner's path up to each level, the widest first."""
    return [owner[:length] for length in range(1, len(owner) + 1)]


@dataclass(slots=True)
class _Account:
    due: float = 0
    """The virtual time at which this account is next served, on its parent's clock."""
    clock: float = 0
    """The service that one of its children would have had, had they all been served evenly."""
    newcomer_due: float = 0
    """The clock when the latest service began, so a newcomer goes before whoever just ran."""
    jobs: int = 0
    children: dict[str, "_Account"] = field(default_factory=dict)


class FairShares:
    """Gives owners equal cost, not equal numbers of runs. An idle owner saves up no credit."""

    def __init__(self) -> None:
        self._root = _Account()

    def __bool__(self) -> bool:
        return bool(self._root.children)

    def join(self, owner: Owner) -> None:
        """Count one more job for the owner."""
        account = self._root
        for name in owner:
            account = account.children.setdefault(name, _Account(due=account.newcomer_due))
            account.jobs += 1

    def leave(self, owner: Owner) -> None:
        account = self._root
        for name in owner:
            parent, account = account, account.children[name]
            account.jobs -= 1
            if not account.jobs:
                del parent.children[name]

    def charge(self, owner: Owner, cost: float) -> None:
        account = self._root
        for name in owner:
            parent, account = account, account.children[name]
            parent.newcomer_due = max(account.due, parent.clock)
            parent.clock = max(account.due, parent.clock + cost / len(parent.children))
            account.due += cost

    def next(self, may_run: Callable[[Owner], bool] = lambda _: True) -> Owner | None:
        """Return the owner that is due first, the oldest among equals.

        `may_run` must accept the owner, and each prefix of its path.
        """
        return _next(self._root, (), may_run)


def _next(account: _Account, path: Owner, may_run: Callable[[Owner], bool]) -> Owner | None:
    for name, child in sorted(account.children.items(), key=lambda item: item[1].due):
        owner = (*path, name)
        if may_run(owner) and (found := _next(child, owner, may_run) if child.children else owner):
            return found
    return None
