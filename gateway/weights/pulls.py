"""What was pulled for each hub source. A model stays on that commit until it is pulled again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from gateway.config.hub_name import HubName
from gateway.errors import GatewayError
from gateway.progress import Progress, Report
from gateway.weights.cache import cache_folder, digest, write_whole
from gateway.weights.downloads import Downloads, is_named_by_branch, records_folder
from gateway.weights.hub import Snapshot


class Pull(BaseModel):
    version: Literal[1] = 1
    source: str
    commit: str
    weights: Path
    """The file or folder that an engine opens."""
    projector: Path | None = None
    files: list[Path]
    """Every file that the source needs on disk."""

    @classmethod
    def of_folder(cls, snapshot: Snapshot, files: list[Path]) -> Self:
        source = str(snapshot.name)
        return cls(source=source, commit=snapshot.commit, weights=snapshot.folder, files=files)


Fetch = Callable[[Snapshot], Pull]
"""Gets a source's files from a snapshot. It raises unless they are whole."""


def pulled(name: HubName) -> Pull | None:
    pull = _read(record_path(name))
    return pull if pull and all(path.exists() for path in pull.files) else None


def on_disk(name: HubName, fetch: Fetch) -> Pull | None:
    """Find the source by its record or else in the hub's cache, without using the network."""
    if pull := pulled(name):
        return pull
    if snapshot := Snapshot.cached(name, recorded_commit(name)):
        with suppress(GatewayError):
            return fetch(snapshot)
    return None


def pull_once(name: HubName, fetch: Fetch, report: Report, *, update: bool = False) -> Pull:
    """Return the source's pull, fetching it if missing. Only `update` looks for a newer commit."""
    if not update and (pull := pulled(name)):
        return pull
    with repository_lock(name, report):
        pull = obtain(name, fetch, report, update=update)
        record(name, pull)
    return pull


def obtain(name: HubName, fetch: Fetch, report: Report, *, update: bool) -> Pull:
    """Fetch the source. The caller must hold the repository's lock, and record the result."""
    Downloads(name).delete_unfinished()
    if update:
        return fetch(Snapshot.online(name, report))
    return on_disk(name, fetch) or fetch(Snapshot.online(name, report, recorded_commit(name)))


def record(name: HubName, pull: Pull) -> None:
    write_whole(record_path(name), lambda partial: partial.write_text(pull.model_dump_json()))


def recorded_commit(name: HubName) -> str | None:
    pull = _read(record_path(name))
    return pull.commit if pull else None


def records_of_repository(name: HubName) -> dict[Path, Pull]:
    found = {path: _read(path) for path in records_folder(name).glob("*.json")}
    return {path: pull for path, pull in found.items() if pull}


def all_pulls() -> list[Pull]:
    found = filter(None, map(_read, (cache_folder() / "pulls").glob("*/*.json")))
    return [pull for pull in found if pull == pulled(HubName.parse(pull.source))]


def record_path(name: HubName) -> Path:
    return records_folder(name) / f"{digest(str(name))}.json"


@contextmanager
def repository_lock(name: HubName, report: Report) -> Iterator[None]:
    """Lock the repository, so that no process deletes what another is about to import or record."""
    lock = FileLock(records_folder(name) / "lock", is_singleton=True)
    while True:
        try:
            held = lock.acquire(timeout=1)
            break
        except Timeout:
            report(Progress("waiting for another pull"))
    with held:
        _adopt_earlier_pulls(name)
        yield


def _adopt_earlier_pulls(name: HubName) -> None:
    """Claim the files of pulls that predate the record of downloads, unless a ref names them."""
    if (downloads := Downloads(name)).is_recorded:
        return
    for pull in records_of_repository(name).values():
        if not is_named_by_branch(name, pull.commit):
            downloads.add(pull.source, pull.files)
    downloads.add(str(name), [])


def _read(path: Path) -> Pull | None:
    try:
        return Pull.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None
