"""Finds the files behind an entry's `source`, downloading them if it names the hub."""

import re
from pathlib import Path

from gateway.config.entry import HUB_PREFIX, ModelEntry
from gateway.errors import GatewayError
from gateway.progress import Report
from gateway.weights.checkpoint import DESCRIPTION_FILES, Checkpoint
from gateway.weights.hub import HubRepository

SPLIT_NAME = re.compile(r"(.+)-\d{5}-of-(\d{5})\.gguf")


def locate(entry: ModelEntry, report: Report, *, offline: bool) -> Path | Checkpoint:
    """A GGUF file (the first, if it is split), or a checkpoint that can be imported."""
    if not entry.source.startswith(HUB_PREFIX):
        return _locate_on_disk(Path(entry.source))

    hub, inside = HubRepository.of(entry.source, entry.revision, report, offline=offline)
    if inside.suffix.lower() == ".gguf":
        path = hub.fetch(inside.parent, _part_names(inside.name)) / inside
        if not path.exists():
            raise GatewayError(f"the repository {hub.name} has no file {inside}")
        return _first_part(path)

    snapshot = hub.fetch(inside, DESCRIPTION_FILES)
    if not (snapshot / inside / "config.json").exists():
        raise GatewayError(
            f"{entry.source} has no config.json. For a GGUF, name the file: "
            f"{HUB_PREFIX}{hub.name}/FILE.gguf"
        )
    checkpoint = Checkpoint(snapshot / inside)  # refuses what it must before the weights come
    hub.pinned_to(snapshot).fetch(inside, checkpoint.weight_names)
    return checkpoint.complete()


def _locate_on_disk(path: Path) -> Path | Checkpoint:
    if not path.exists():
        raise GatewayError(f"{path} does not exist")
    if path.suffix == ".safetensors":
        raise GatewayError(f"{path} is only part of a checkpoint. Name its folder")
    if not path.is_dir():
        return _first_part(path)
    if (path / "config.json").exists():
        return Checkpoint(path).complete()
    ggufs = sorted({_part_names(file.name)[0] for file in path.glob("*.gguf")})
    if len(ggufs) == 1:
        return _first_part(path / ggufs[0])
    found = f"several GGUF files. Name one of {', '.join(ggufs)}"
    raise GatewayError(f"{path} holds {found if ggufs else 'neither a GGUF nor a config.json'}")


def _part_names(name: str) -> list[str]:
    if not (split := SPLIT_NAME.fullmatch(name)):
        return [name]
    stem, total = split.groups()
    return [f"{stem}-{part:05}-of-{total}.gguf" for part in range(1, int(total) + 1)] or [name]


def _first_part(path: Path) -> Path:
    parts = [path.with_name(name) for name in _part_names(path.name)]
    for part in parts:
        if not part.exists():
            raise GatewayError(f"{part}, a part of a split GGUF, does not exist")
    return parts[0]
