"""Files from the Hugging Face hub, kept in the hub's own cache."""

import glob
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import httpx2
from huggingface_hub import HfApi, constants, snapshot_download
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from tqdm import tqdm

from gateway.config.hub_name import HubName
from gateway.errors import GatewayError
from gateway.progress import Progress, Report

ANSWER_SECONDS = 30


@dataclass(frozen=True)
class Snapshot:
    """A repository at one commit, whatever its branch does meanwhile."""

    name: HubName
    commit: str
    files: list[str]
    report: Report | None
    """None for one that stays off the network. Its files are then those on disk."""

    @classmethod
    def online(cls, name: HubName, report: Report, commit: str | None = None) -> Self:
        """A download by its commit moves no branch in the hub's cache, and so no other model."""
        with _failures(name):
            info = HfApi().model_info(
                name.repository, revision=commit or name.revision, timeout=ANSWER_SECONDS
            )
        files = [each.rfilename for each in info.siblings or []]
        return cls(name, str(info.sha), files, report)

    @classmethod
    def cached(cls, name: HubName, commit: str | None = None) -> Self | None:
        """At this commit, else wherever the hub's cache last saw its revision."""
        revision = name.revision or "main"
        if not commit:
            ref = repository_folder(name) / "refs" / revision
            commit = ref.read_text().strip() if ref.is_file() else revision
        if not (root := repository_folder(name) / "snapshots" / commit).is_dir():
            return None
        files = [path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file()]
        return cls(name, commit, files, None)

    @property
    def root(self) -> Path:
        return repository_folder(self.name) / "snapshots" / self.commit

    @property
    def folder(self) -> Path:
        """The one that the source names, or that holds its file."""
        path = self.root / self.name.path
        return path.parent if self.name.is_file else path

    @property
    def names(self) -> list[str]:
        """Of the files in the folder, and below it."""
        paths = (self.root / name for name in self.files)
        inside = (path for path in paths if path.is_relative_to(self.folder))
        return [path.relative_to(self.folder).as_posix() for path in inside]

    def fetch(self, names: list[str]) -> list[Path]:
        """Those of the folder's named files that the repository has."""
        listed = set(self.names)
        paths = [self.folder / name for name in names if name in listed]
        missing = [path.relative_to(self.root).as_posix() for path in paths if not path.exists()]
        if missing and self.report:
            with _failures(self.name):
                snapshot_download(
                    self.name.repository,
                    revision=self.commit,
                    allow_patterns=[glob.escape(name) for name in missing],
                    tqdm_class=_reporting_bar(self.report),
                )
        for path in paths:
            if not path.exists():  # where the hub refuses, its client returns what it has
                raise GatewayError(f"cannot download {self.name}: {path.name} did not arrive")
        return paths


def repository_folder(name: HubName) -> Path:
    return Path(constants.HF_HUB_CACHE, "--".join(["models", *name.repository.split("/")]))


@contextmanager
def _failures(name: HubName) -> Iterator[None]:
    try:
        yield
    except (OSError, httpx2.HTTPError, HFValidationError) as error:
        raise GatewayError(f"cannot download {name}: {_cause(error)}") from error


def _cause(error: BaseException) -> str:
    """The hub's own words, where its client wraps them in guesses."""
    link: BaseException | None = error
    while link and not isinstance(link, HfHubHTTPError):
        link = link.__cause__
    if not isinstance(link, HfHubHTTPError):
        return " ".join(str(error.__cause__ or error).split())
    response = link.response
    said = link.server_message or response.headers.get("x-error-message") or response.reason_phrase
    cause = f"the hub answered {response.status_code}: {' '.join(said.split()).rstrip('.')}"
    if response.status_code in (401, 403):
        cause += ". Check the name. A private or gated repository needs an HF_TOKEN with access"
    return cause


def _reporting_bar(report: Report) -> Any:
    class ReportingBar(tqdm):  # type: ignore[type-arg]  # generic only in its stubs
        """The hub's client keeps three bars: files, bytes received and bytes written."""

        def __init__(self, *args: Any, **options: Any) -> None:
            self._counts_written = str(options.get("desc")).startswith("Reconstructing")
            # With a larger `miniters`, tqdm's monitor would redraw it long after the download.
            options.update(file=io.StringIO(), disable=False, miniters=1)
            super().__init__(*args, **options)

        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            if self._counts_written and self.n:
                report(Progress("downloading", int(self.n), int(self.total or 0)))

        def close(self) -> None:
            """The client leaves this to the garbage collector, when the count is long stale."""
            self.disable = True

    return ReportingBar
