"""From an entry to the GGUF files that llama.cpp can open."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gateway.config.entry import ModelEntry
from gateway.config.hub_name import HubName
from gateway.config.ollama import OLLAMA_PREFIX, OllamaModel
from gateway.config.quantizations import DEFAULT_QUANTIZATION
from gateway.errors import GatewayError
from gateway.progress import Report
from gateway.weights import pulls
from gateway.weights.cache import cache_folder
from gateway.weights.chat_template import check_is_file, read_chat_template
from gateway.weights.checkpoint import DESCRIPTION_FILES, Checkpoint
from gateway.weights.hub import Snapshot
from gateway.weights.importing import (
    Quantize,
    hub_import_path,
    import_checkpoint,
    local_import_path,
)
from gateway.weights.pulls import Fetch, Pull
from gateway.weights.removal import delete_imported
from gateway.weights.source import Ggufs, choose_ggufs, local_ggufs, whole

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelFiles:
    model: Path
    projector: Path | None = None
    projector_was_found: bool = False
    """Whether the projector was found beside the model, and not named by the entry."""
    draft: Path | None = None
    lora: Path | None = None
    imported_as: str | None = None
    chat_template: str | None = None
    """The Jinja that replaces the model's own."""

    @property
    def label(self) -> str:
        name = f"imported as {self.imported_as}" if self.imported_as else self.model.name
        return name + (f", with {self.projector.name}" if self.projector else "")


def sources_of(entry: ModelEntry) -> Iterator[ModelEntry]:
    return filter(None, [*_weights_of(entry), entry.template])


def _weights_of(entry: ModelEntry) -> Iterator[ModelEntry]:
    return filter(None, [entry, entry.projector, entry.draft, entry.lora_source])


def prepare_files(
    entry: ModelEntry, report: Report, quantize: Quantize | None = None, *, update: bool = False
) -> ModelFiles:
    """Download and import what is missing. Only `update` looks for newer hub revisions."""
    preparation = _Preparation(report, quantize, update)
    # First, so that a mistake in it does not wait for the weights to be downloaded.
    template = preparation.template(entry.template) if entry.template else None
    model, found = preparation.prepare(entry)
    projector, draft, lora = (
        preparation.prepare(each)[0] if each else None
        for each in (entry.projector, entry.draft, entry.lora_source)
    )
    preparation.record()
    if pulled := _of_ollama(entry):
        lora = lora or pulled.blobs.get("adapter")
        if pulled.unused:
            logger.warning("%s: these have no effect here: %s", entry.id, ", ".join(pulled.unused))
    imported_as = None
    if model.is_relative_to(cache_folder()):
        imported_as = (entry.hub_name or entry).quantization or DEFAULT_QUANTIZATION
    return ModelFiles(model, projector or found, not projector, draft, lora, imported_as, template)


def _of_ollama(entry: ModelEntry) -> OllamaModel | None:
    is_ollamas = entry.source.startswith(OLLAMA_PREFIX)
    return OllamaModel.find(entry.source.removeprefix(OLLAMA_PREFIX)) if is_ollamas else None


def prepare_gguf(entry: ModelEntry, report: Report) -> Path:
    return prepare_files(entry, report).model


def is_prepared(entry: ModelEntry) -> bool:
    """Return whether all files are ready, offline. Raise for a local source no pull could mend."""
    has_template = not entry.template or _template_is_on_disk(entry.template)
    return all(map(_is_on_disk, _weights_of(entry))) and has_template


def _template_is_on_disk(entry: ModelEntry) -> bool:
    if name := entry.hub_name:
        return bool(pulls.on_disk(name, _fetch_template))
    check_is_file(Path(entry.source))
    return True


def _fetch_template(snapshot: Snapshot) -> Pull:
    name = snapshot.name
    if not (files := snapshot.fetch([Path(name.path).name])):
        raise GatewayError(f"the repository {name.repository} has no chat_template {name.path}")
    read_chat_template(files[0])  # so that an unreadable one replaces none that works
    return Pull(source=str(name), commit=snapshot.commit, weights=files[0], files=files)


def _is_on_disk(entry: ModelEntry) -> bool:
    if name := entry.hub_name:
        if pulls.pulled(name):
            return True
        if not (snapshot := Snapshot.cached(name, pulls.recorded_commit(name))):
            return False
        try:
            ggufs = _hub_ggufs(snapshot)
            return bool(ggufs) or hub_import_path(snapshot.folder, name.quantization).exists()
        except GatewayError:  # the hub may have what its cache lacks
            return False
    if pulled := _of_ollama(entry):
        return pulled.weights.exists()
    folder, ggufs = local_ggufs(Path(entry.source), entry.quantization)
    return (
        bool(ggufs) or local_import_path(Checkpoint(folder).complete(), entry.quantization).exists()
    )


def _hub_ggufs(snapshot: Snapshot) -> Ggufs | None:
    name = snapshot.name
    if name.is_gguf:
        place = f"the repository {name.repository}"
        return Ggufs(whole(Path(name.path).name, snapshot.names, place))
    place = str(HubName(name.repository, name.path))
    return choose_ggufs(snapshot.names, name.quantization, place)


class _Preparation:
    """An entry's sources move to new commits together, once all of them are whole."""

    def __init__(self, report: Report, quantize: Quantize | None, update: bool) -> None:
        self._report, self._quantize, self._update = report, quantize, update
        self._new: dict[HubName, Pull] = {}
        self._spent: dict[HubName, list[Path]] = {}
        """Safetensors files that have been imported."""

    def prepare(self, entry: ModelEntry) -> tuple[Path, Path | None]:
        """Return the source's GGUF, and the projector that came with it."""
        if name := entry.hub_name:
            pull = self._from_hub(name, self._fetch)
            return pull.weights, pull.projector
        if pulled := _of_ollama(entry):
            return pulled.weights, pulled.blobs.get("projector")
        folder, ggufs = local_ggufs(Path(entry.source), entry.quantization)
        if ggufs:
            found = folder / ggufs.projector if ggufs.projector else None
            return folder / ggufs.parts[0], found
        checkpoint = Checkpoint(folder).complete()
        locate = partial(local_import_path, checkpoint, entry.quantization)
        path = locate()
        import_checkpoint(
            checkpoint, path, entry.quantization, self._quantize, self._report, locate
        )
        return path, None

    def template(self, entry: ModelEntry) -> str:
        if name := entry.hub_name:
            return read_chat_template(self._from_hub(name, _fetch_template).weights)
        return read_chat_template(Path(entry.source))

    def record(self) -> None:
        for name, pull in self._new.items():
            with pulls.repository_lock(name, self._report):
                pulls.record(name, pull)
                delete_imported(name, self._spent.get(name, []))

    def _from_hub(self, name: HubName, fetch: Fetch) -> Pull:
        if not self._update and (pull := pulls.pulled(name)):
            return pull
        with pulls.repository_lock(name, self._report):
            self._new[name] = pulls.obtain(name, fetch, self._report, update=self._update)
        return self._new[name]

    def _fetch(self, snapshot: Snapshot) -> Pull:
        name, projector = snapshot.name, None
        if ggufs := _hub_ggufs(snapshot):
            if not name.is_gguf:
                logger.info("%s: using %s", name, ggufs)
            files = snapshot.fetch(ggufs.parts + ([ggufs.projector] if ggufs.projector else []))
            projector = files[-1] if ggufs.projector else None
        else:
            files = [self._import(snapshot)]
        return Pull(
            source=str(name),
            commit=snapshot.commit,
            weights=files[0],
            projector=projector,
            files=files,
        )

    def _import(self, snapshot: Snapshot) -> Path:
        quantization = snapshot.name.quantization
        path = hub_import_path(snapshot.folder, quantization)
        if not path.exists():
            snapshot.fetch(DESCRIPTION_FILES)
            checkpoint = Checkpoint(snapshot.folder)
            checkpoint.check_description()
            if checkpoint.lacks_modules and not snapshot.report:  # transformers leaves them out
                raise GatewayError("only the hub can tell how it is pooled")
            weights = snapshot.fetch(checkpoint.weight_names)
            checkpoint.complete()
            import_checkpoint(checkpoint, path, quantization, self._quantize, self._report)
            self._spent[snapshot.name] = weights
        return path
