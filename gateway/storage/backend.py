"""What the store needs from a kind of database."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy import Connection

Result = TypeVar("Result")
Work = Callable[[Connection], Result]


class Backend(ABC):
    """Its methods block, so `Database` calls them on threads."""

    name: str
    """Where it is, for messages. It holds no password."""
    writers: int
    """How many transactions can write at once."""
    patience: float | None = None
    """The seconds after which a request stops waiting for it."""

    def exists(self) -> bool:
        return True

    @abstractmethod
    def read(self, work: Work[Result]) -> Result:
        """Run `work` on one snapshot."""

    @abstractmethod
    def write(self, work: Work[Result], *, durable: bool = True, alone: bool = False) -> Result:
        """Run `work` in one transaction.

        One that is not `durable` may be lost to a power cut. One that is `alone` overlaps no other.
        """

    @abstractmethod
    def status_of(self, error: BaseException) -> int:
        """Return the HTTP status for an error of the driver's."""

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Keep other processes from opening the database meanwhile."""
        yield

    def scrub(self) -> bool:
        """Take deleted text out of the database's log, and return False to be called again."""
        return True

    @abstractmethod
    def close(self) -> None: ...
