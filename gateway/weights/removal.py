"""What a source has on disk, and deleting the part of it that can be downloaded or made again."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from gateway.config.entry import BUILTIN_PREFIX, MODEL_SUFFIXES, ModelEntry
from gateway.config.hub_name import HUB_PREFIX, HubName
from gateway.weights import pulls
from gateway.weights.cache import cache_folder
from gateway.weights.checkpoint import DESCRIPTION_FILES, weight_names
from gateway.weights.downloads import Downloads, is_named_by_branch
from gateway.weights.hub import Snapshot
from gateway.weights.importing import import_folder
from gateway.weights.pulls import Pull
from gateway.weights.variants import part_names


@dataclass
class Removal:
    freed: int = 0
    """In bytes."""
    not_ours: set[Path] = field(default_factory=set)
    """Files in the hub's cache that stay, because another program downloaded them."""
    named: set[Path] = field(default_factory=set)
    """Files that stay, because an entry names them by a path."""


class NamedFiles:
    """The files that entries name by a path, including every shard, with links resolved."""

    def __init__(self, entries: list[ModelEntry]) -> None:
        self._paths: set[Path] = set()
        for entry in entries:
            for source in entry.sources:
                if not source.startswith((HUB_PREFIX, BUILTIN_PREFIX)):
                    self._add(Path(source))

    def __contains__(self, file: Path) -> bool:
        return not self._paths.isdisjoint([file.resolve(), *file.parent.resolve().parents])

    def _add(self, path: Path) -> None:
        if path.is_dir():
            files = [path, *path.glob("*"), *path.glob("*/*")]
        else:
            files = [path.parent / name for name in part_names(path.name)]
        self._paths |= {file.resolve() for file in files}


def kept_files(entry: ModelEntry) -> set[Path]:
    """Return a source's downloads in the hub's cache, and the files prepared for it."""
    if not (name := entry.hub_name):
        return _made_from(Path(entry.source), entry)
    pull = pulls.pulled(name)
    files = set(pull.files) if pull else set()
    if snapshot := Snapshot.cached(name, pulls.recorded_commit(name)):
        files |= _downloads(snapshot) | _made_from(snapshot.folder, entry)
    return files


def disk_usage(sources: list[ModelEntry]) -> int:
    """Return the bytes that the sources take on disk, including the user's own files."""
    files = {file for source in sources for file in kept_files(source)}
    for source in (source for source in sources if not source.hub_name):
        path = Path(source.source)
        if path.is_dir():
            files |= {file for file in path.glob("*") if file.suffix in MODEL_SUFFIXES}
        else:
            files |= {path.with_name(name) for name in part_names(path.name)}
    return _size(files)


def _size(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in {file.resolve() for file in files} if file.is_file())


def remove(sources: list[ModelEntry], others: list[ModelEntry], named: NamedFiles) -> Removal:
    """Delete what we made for these sources, unless one of the others uses it."""
    needed = {file for other in others for file in kept_files(other)}
    removal = Removal()
    for source in sources:
        if not (name := source.hub_name):
            files = kept_files(source) - needed
            removal.named |= {file for file in files if file in named}
            removal.freed += _delete_made(files - removal.named)
            continue
        if any(other.hub_name == name for other in others):
            continue
        with pulls.repository_lock(name, lambda _: None):
            own, records = pulls.record_path(name), pulls.records_of_repository(name)
            shared = {file for path, pull in records.items() if path != own for file in pull.files}
            downloads = Downloads(name)
            recorded = set(records[own].files if own in records else [])
            files = (kept_files(source) | recorded | downloads.files(str(name))) - needed - shared
            removal.named |= {file for file in files if file in named}
            files -= removal.named
            removal.freed += _delete_made(files) + downloads.delete(files)
            removal.freed += downloads.delete_unfinished()
            removal.not_ours |= {file for file in files if file.exists()}
            own.unlink(missing_ok=True)  # last, so that an interrupted removal can be repeated
    return removal


def delete_superseded(name: HubName, old: Pull, named: NamedFiles) -> None:
    """After an update, delete what the old pull had and nothing needs any more."""
    with pulls.repository_lock(name, lambda _: None):
        files = {file for file in set(old.files) - _recorded(name) if file not in named}
        _delete_made(files)
        if not is_named_by_branch(name, old.commit):
            Downloads(name).delete(files)


def delete_imported(name: HubName, weights: list[Path]) -> None:
    """Delete imported safetensors, unless another pull, such as the ad filter's, now needs them."""
    downloads = Downloads(name)
    downloads.delete(downloads.files(str(name)).intersection(weights) - _recorded(name))


def _recorded(name: HubName) -> set[Path]:
    return {file for pull in pulls.records_of_repository(name).values() for file in pull.files}


def _downloads(snapshot: Snapshot) -> set[Path]:
    """Return the files that an unrecorded pull may have left."""
    name = snapshot.name
    if name.is_file:
        names = part_names(Path(name.path).name)
    else:
        names = DESCRIPTION_FILES + weight_names(snapshot.folder)
    return set(snapshot.fetch(names))


def _made_from(folder: Path, entry: ModelEntry) -> set[Path]:
    """Return the files prepared for this kind of entry. Another kind may share the checkpoint."""
    made = import_folder(folder, (entry.hub_name or entry).quantization).glob("*")
    files = {file for file in made if file.name != "lock"}
    if entry.is_classifier:
        return {file for file in files if file.suffix != ".gguf"}
    return {file for file in files if file.suffix in (".gguf", "")}  # or left by a killed import


def _delete_made(files: set[Path]) -> int:
    made = [file for file in files if file.is_relative_to(cache_folder())]
    size = _size(made)
    for file in made:
        file.unlink(missing_ok=True)
    return size
