"""Files from the Hugging Face hub, kept in the hub's own cache."""

import glob
import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import httpx2
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from tqdm import tqdm

from gateway.config.entry import HUB_PREFIX
from gateway.errors import GatewayError
from gateway.progress import Progress, Report


@dataclass(frozen=True)
class HubRepository:
    name: str
    revision: str | None
    report: Report
    offline: bool

    @classmethod
    def of(
        cls, source: str, revision: str | None, report: Report, *, offline: bool
    ) -> tuple[Self, Path]:
        """The repository of an `hf:` source, and the path inside it."""
        owner, name, *inside = source.removeprefix(HUB_PREFIX).split("/")
        return cls(f"{owner}/{name}", revision, report, offline), Path(*inside)

    def fetch(self, folder: Path, names: list[str]) -> Path:
        """Get those of the folder's named files that exist, and return the snapshot's root."""
        try:
            snapshot = snapshot_download(
                self.name,
                revision=self.revision,
                allow_patterns=[glob.escape(str(folder / name)) for name in names],
                local_files_only=self.offline,
                tqdm_class=_reporting_bar(self.report),
            )
        except (OSError, httpx2.HTTPError, HFValidationError) as error:
            # When the hub refuses, its client's own message only guesses at the connection.
            cause = " ".join(str(error.__cause__ or error).split())
            raise GatewayError(f"cannot download {HUB_PREFIX}{self.name}: {cause}") from error
        assert isinstance(snapshot, str)
        return Path(snapshot)

    def pinned_to(self, snapshot: Path) -> Self:
        """This repository at the snapshot's commit, even if its branch moves meanwhile."""
        return replace(self, revision=snapshot.name)


def _reporting_bar(report: Report) -> Any:
    class ReportingBar(tqdm):  # type: ignore[type-arg]  # generic only in its stubs
        """The hub's client keeps three bars: files, bytes received and bytes written."""

        def __init__(self, *args: Any, **options: Any) -> None:
            self._counts_written = str(options.get("desc")).startswith("Reconstructing")
            super().__init__(*args, **{**options, "file": io.StringIO(), "disable": False})

        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            if self._counts_written and self.n:
                report(Progress("downloading", int(self.n), int(self.total or 0)))

        def close(self) -> None:
            """The client leaves this to the garbage collector, when the count is long stale."""
            self.disable = True

    return ReportingBar
