"""Files from the Hugging Face hub, kept in the hub's own cache."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import huggingface_hub as hub  # it imports each part on first use, which a local model never makes
from tqdm import tqdm

from gateway.config.hub_name import HubName
from gateway.errors import GatewayError
from gateway.progress import Progress, Report
from gateway.weights.downloads import Downloads, repository_folder

ANSWER_SECONDS = 30
REPORT_SECONDS = 0.1


@dataclass(frozen=True)
class Snapshot:
    """A repository at one commit, whatever its branch does meanwhile."""

    name: HubName
    commit: str
    files: list[str]
    report: Report | None
    """None for an offline snapshot, whose files are those on disk."""

    @classmethod
    def online(cls, name: HubName, report: Report, commit: str | None = None) -> Self:
        """Resolve the name to a commit. Downloading by commit moves no branch that others use."""
        with _failures(name):
            info = hub.HfApi().model_info(
                name.repository, revision=commit or name.revision, timeout=ANSWER_SECONDS
            )
        files = [each.rfilename for each in info.siblings or []]
        return cls(name, str(info.sha), files, report)

    @classmethod
    def cached(cls, name: HubName, commit: str | None = None) -> Self | None:
        """Return the offline snapshot at this commit, else at the revision's last cached one."""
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
        """The folder that the source names, or that holds the file that it names."""
        path = self.root / self.name.path
        return path.parent if self.name.is_file else path

    @property
    def names(self) -> list[str]:
        """The relative paths of the files in the folder and below it."""
        paths = (self.root / name for name in self.files)
        inside = (path for path in paths if path.is_relative_to(self.folder))
        return [path.relative_to(self.folder).as_posix() for path in inside]

    def fetch(self, names: list[str]) -> list[Path]:
        """Download whichever of the named files the folder has, and return their paths."""
        listed = set(self.names)
        paths = [self.folder / name for name in names if name in listed]
        if self.report:
            with _failures(self.name):
                self._download([path for path in paths if not path.exists()], self.report)
        for path in paths:
            if not path.exists():
                raise GatewayError(f"cannot download {self.name}: {path.name} did not arrive")
        return paths

    def _download(self, paths: list[Path], report: Report) -> None:
        """Download the files one at a time, so that each is recorded as ours when it arrives."""
        repository, downloads = self.name.repository, Downloads(self.name)
        names = [path.relative_to(self.root).as_posix() for path in dict.fromkeys(paths)]
        urls = [hub.hf_hub_url(repository, name, revision=self.commit) for name in names]
        described = [hub.get_hf_file_metadata(url, timeout=ANSWER_SECONDS) for url in urls]
        done, total = 0, sum(file.size or 0 for file in described)
        for name, file in zip(names, described, strict=True):
            bar = _reporting_bar(report, done, done + (file.size or 0), total)
            with downloads.downloading(self.root / name, file.etag):
                hub.hf_hub_download(repository, name, revision=self.commit, tqdm_class=bar)
            done += file.size or 0


@contextmanager
def _failures(name: HubName) -> Iterator[None]:
    import httpx2
    from huggingface_hub.errors import HFValidationError

    try:
        yield
    # Xet raises RuntimeError.
    except (OSError, httpx2.HTTPError, HFValidationError, RuntimeError) as error:
        raise GatewayError(f"cannot download {name}: {_cause(error)}") from error


def _cause(error: BaseException) -> str:
    """Return the hub's own error message, without the guesses that its client adds."""
    from huggingface_hub.errors import HfHubHTTPError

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


def _reporting_bar(report: Report, start: int, end: int, total: int) -> Any:
    """Return a progress bar class for the file that spans these bytes of the whole download."""

    class ReportingBar(tqdm):  # type: ignore[type-arg]  # generic only in its stubs
        """Xet writes a file long after it has received the bytes, so it counts both."""

        def __init__(self, **options: Any) -> None:
            super().__init__(total=options.get("total"), disable=True)
            self._written = self._received = 0
            self._reported_at = 0.0

        def update(self, n: float | None = 1) -> None:
            self._written += int(n or 0)
            self._report()

        def update_transfer(self, n: float | None = 1) -> None:
            self._received += int(n or 0)
            self._report()

        def set_transfer_postfix_str(self, text: str, refresh: bool = False) -> None:
            pass

        def _report(self) -> None:
            done = min(start + max(self._written, self._received), end)
            if done == end or time.monotonic() - self._reported_at > REPORT_SECONDS:
                self._reported_at = time.monotonic()
                report(Progress("downloading", done, total))

    return ReportingBar
