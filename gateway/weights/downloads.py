"""Which files of a repository in the hub's cache we downloaded. Other programs use that cache too.

Whoever changes one of these records holds the repository's lock.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import huggingface_hub as hub
from filelock import FileLock, Timeout
from huggingface_hub import constants
from pydantic import BaseModel, ValidationError

from gateway.config.hub_name import HubName
from gateway.weights.cache import cache_folder, digest, write_whole


class _Download(BaseModel):
    source: str
    linked_ns: int
    """When our link was made. A link with any other time belongs to another program."""


class _Record(BaseModel):
    version: Literal[1] = 1
    files: dict[Path, _Download] = {}
    unfinished: str | None = None
    """The ETag of the file that is being downloaded, or was when its process died."""


def repository_folder(name: HubName) -> Path:
    return Path(constants.HF_HUB_CACHE, "--".join(["models", *name.repository.split("/")]))


def records_folder(name: HubName) -> Path:
    return cache_folder() / "pulls" / digest(str(repository_folder(name)))


def is_named_by_branch(name: HubName, commit: str) -> bool:
    """Return whether a ref names the commit. We download by commit, so refs are other programs'."""
    refs = filter(Path.is_file, (repository_folder(name) / "refs").rglob("*"))
    return any(ref.read_text().strip() == commit for ref in refs)


class Downloads:
    def __init__(self, name: HubName) -> None:
        self._name, self._folder = name, repository_folder(name)
        self._path = records_folder(name) / "downloads"
        self._record = _Record()
        with suppress(OSError, ValidationError):
            self._record = _Record.model_validate_json(self._path.read_bytes())

    @property
    def is_recorded(self) -> bool:
        return self._path.exists()

    def files(self, source: str | None = None) -> set[Path]:
        """Return the files that we downloaded: all of them, or only those for one source."""
        return {
            link
            for link, download in self._record.files.items()
            if source in (None, download.source) and _linked_ns(link) == download.linked_ns
        }

    def add(self, source: str, links: Iterable[Path]) -> None:
        for link in links:
            if link.is_relative_to(self._folder) and (linked_ns := _linked_ns(link)):
                self._record.files[link] = _Download(source=source, linked_ns=linked_ns)
        self._save()

    @contextmanager
    def downloading(self, link: Path, etag: str | None) -> Iterator[None]:
        self._record.unfinished = etag
        self._save()
        yield
        self._record.unfinished = None
        self.add(str(self._name), [link])

    def delete_unfinished(self) -> int:
        """Delete what a killed download left, which the hub's client never resumes.

        Return the bytes freed.
        """
        if not (etag := self._record.unfinished):
            return 0
        freed = 0
        lock = FileLock(self._folder.parent / ".locks" / self._folder.name / f"{etag}.lock")
        with suppress(Timeout), lock.acquire(timeout=0):  # or another program is downloading it
            for partial in (self._folder / "blobs").glob(f"{etag}.*.incomplete"):
                freed += partial.stat().st_size
                partial.unlink()
            self._record.unfinished = None
            self._save()
        return freed

    def delete(self, files: Iterable[Path]) -> int:
        """Delete whichever of the files we downloaded, and return the bytes freed.

        Each is a link to a blob, which other commits may share. With Xet, the blob is itself a
        link into a store that all repositories share, and only the hub's client can free that.
        """
        if not (links := self.files() & set(files)):
            return 0
        sizes = {link.resolve(): link.stat().st_size for link in links if link.exists()}
        others = set((self._folder / "snapshots").rglob("*")) - links
        blobs = set(map(_blob, links)) - set(map(_blob, others))
        nothing: frozenset[Path] = frozenset()
        # The links go last, so that an interrupted removal can be repeated.
        hub.DeleteCacheStrategy(
            expected_freed_size=0,
            blobs=frozenset(filter(os.path.lexists, blobs)),
            refs=nothing,
            repos=nothing,
            snapshots=nothing,
            cache_dir=self._folder.parent,
        ).execute()
        for link in links:
            link.unlink(missing_ok=True)
            del self._record.files[link]
        self._save()
        return sum(size for path, size in sizes.items() if not path.exists())

    def _save(self) -> None:
        write_whole(self._path, lambda partial: partial.write_text(self._record.model_dump_json()))


def _linked_ns(link: Path) -> int | None:
    return link.lstat().st_mtime_ns if os.path.lexists(link) else None


def _blob(link: Path) -> Path:
    """Return the link's blob. Where links are not supported, the file is its own blob."""
    return Path(os.path.normpath(link.parent / link.readlink())) if link.is_symlink() else link
