"""What a source has on disk, and deleting the part of it that can be downloaded or made again."""

from collections.abc import Iterable
from pathlib import Path

from gateway.config.entry import MODEL_SUFFIXES, ModelEntry
from gateway.config.hub_name import HubName
from gateway.weights import pulls
from gateway.weights.cache import cache_folder
from gateway.weights.checkpoint import DESCRIPTION_FILES, weight_names
from gateway.weights.hub import Snapshot, repository_folder
from gateway.weights.importing import import_folder
from gateway.weights.pulls import Pull
from gateway.weights.variants import part_names


def kept_files(entry: ModelEntry) -> set[Path]:
    """Of one source: downloads in the hub's cache, and what was made from them or from a folder."""
    if not (name := entry.hub_name):
        return _made_from(Path(entry.source), entry)
    pull = pulls.pulled(name)
    files = set(pull.files) if pull else set()
    if snapshot := Snapshot.cached(name, pulls.recorded_commit(name)):
        files |= _downloads(snapshot) | _made_from(snapshot.folder, entry)
    return files


def disk_usage(sources: list[ModelEntry]) -> int:
    """With the user's own files."""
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


def remove(sources: list[ModelEntry], others: list[ModelEntry]) -> int:
    """Delete what only these sources use. It gives the bytes that were freed."""
    needed = {file for other in others for file in kept_files(other)}
    paths = [Path(other.source).resolve() for other in others if not other.hub_name]
    for file in (file for source in sources for file in kept_files(source)):
        if file.resolve() in paths or file.parent.resolve() in paths:  # a path into a cache
            needed.add(file)
    freed = 0
    for source in sources:
        if not (name := source.hub_name):
            freed += _delete_made(kept_files(source) - needed)
            continue
        if any(other.hub_name == name for other in others):
            continue
        with pulls.repository_lock(name, lambda _: None):
            own, records = pulls.record_path(name), pulls.records_of_repository(name)
            shared = {file for path, pull in records.items() if path != own for file in pull.files}
            files = kept_files(source) - needed - shared
            freed += _delete_made(files) + delete_from_hub_cache(name, files)
            own.unlink(missing_ok=True)  # last, so that an interrupted removal can be repeated
    return freed


def delete_superseded(name: HubName, old: Pull) -> None:
    """What no record needs any more. The caller holds the repository's lock."""
    files = set(old.files) - _recorded(name)
    _delete_made(files)
    refs = filter(Path.is_file, (repository_folder(name) / "refs").rglob("*"))
    if not any(ref.read_text().strip() == old.commit for ref in refs):  # or other programs use it
        delete_from_hub_cache(name, files)


def delete_imported(name: HubName, weights: list[Path]) -> None:
    """Unless another pull, such as the ad filter's, has come to need them meanwhile."""
    delete_from_hub_cache(name, set(weights) - _recorded(name))


def _recorded(name: HubName) -> set[Path]:
    return {file for pull in pulls.records_of_repository(name).values() for file in pull.files}


def delete_from_hub_cache(name: HubName, files: Iterable[Path]) -> int:
    """A snapshot's files are links to blobs, which other commits may share."""
    folder = repository_folder(name)
    links = [file for file in files if file.is_relative_to(folder / "snapshots")]
    if not links:
        return 0
    sizes = {link.resolve(): link.stat().st_size for link in links if link.exists()}
    kept = {link.resolve() for link in (folder / "snapshots").rglob("*") if link not in links}
    blobs = [blob for blob in sizes if blob.is_relative_to(folder.resolve()) and blob not in kept]
    for path in [*blobs, *links]:
        path.unlink(missing_ok=True)
    return sum(sizes[blob] for blob in blobs)


def _downloads(snapshot: Snapshot) -> set[Path]:
    """Those that a pull with no record may have left."""
    name = snapshot.name
    if name.is_file:
        names = part_names(Path(name.path).name)
    else:
        names = DESCRIPTION_FILES + weight_names(snapshot.folder)
    return set(snapshot.fetch(names))


def _made_from(folder: Path, entry: ModelEntry) -> set[Path]:
    """A classifier and an embedder may each have made their own files from one checkpoint."""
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
