"""How far a download, import or load has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from msgspec import Struct
from pydantic import ByteSize
from tqdm import tqdm


class Progress(Struct, frozen=True, tag=True):
    """`done` of `total` bytes of a stage. A total of 0 means that it is not known."""

    stage: str
    done: int = 0
    total: int = 0

    def __str__(self) -> str:
        return f"{self.stage}, {self.done / self.total:.0%}" if self.total else self.stage


Report = Callable[[Progress], None]


def in_units(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")


@contextmanager
def progress_bars(label: str, *, hidden: bool = False) -> Iterator[Report]:
    """Draw a bar on standard error for each stage that is reported."""
    bars: dict[str, tqdm[NoReturn]] = {}
    last = None

    def close_bars() -> None:
        while bars:
            bars.popitem()[1].close()

    def report(progress: Progress) -> None:
        nonlocal last
        if progress == last:
            return
        last = progress
        if progress.stage not in bars:
            close_bars()
            bars[progress.stage] = tqdm(
                desc=f"{label}: {progress.stage}",
                position=0,
                disable=hidden,
                unit="B",
                unit_scale=True,
                mininterval=0.5,
            )
        bar = bars[progress.stage]
        bar.total = progress.total or None
        bar.update(progress.done - bar.n)
        if progress.done == progress.total > 0:
            close_bars()  # what follows may be long, and print its own

    try:
        yield report
    finally:
        close_bars()
