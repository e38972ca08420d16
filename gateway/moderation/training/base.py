"""The encoder that training starts from. It is the only thing ever read from a pickle."""

from pathlib import Path

import torch

from gateway.config.entry import ModelEntry
from gateway.engines.classifier.encoders.architecture import read_architecture
from gateway.engines.classifier.encoders.fine_tuned import read_safetensors
from gateway.errors import GatewayError
from gateway.progress import Report
from gateway.weights.checkpoint import INDEX_FILE, weight_names
from gateway.weights.hub import Snapshot
from gateway.weights.pulls import Pull, pull_once

TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json"]
PICKLE = "pytorch_model.bin"


def fetch_base(entry: ModelEntry, report: Report) -> Path:
    """Return the base's folder, downloading it if missing. Unusable weights are not fetched."""
    if not (name := entry.hub_name):
        folder = Path(entry.source)
        _check_description(folder)
        _weight_files(folder)
        return folder
    return pull_once(name, _fetch, report).weights


def read_base_tensors(folder: Path) -> dict[str, torch.Tensor]:
    files = _weight_files(folder)
    return _read_pickle(files[0]) if files[0].name == PICKLE else read_safetensors(files)


def _fetch(snapshot: Snapshot) -> Pull:
    folder = snapshot.folder
    files = snapshot.fetch(["config.json", INDEX_FILE, *TOKENIZER_FILES])
    _check_description(folder)
    snapshot.fetch(weight_names(folder))
    if not _safetensors(folder):
        snapshot.fetch([PICKLE])
    return Pull.of_folder(snapshot, files + _weight_files(folder))


def _check_description(folder: Path) -> None:
    read_architecture(folder)
    if not (folder / "tokenizer.json").exists():
        raise GatewayError(f"{folder} has no tokenizer.json, which a training base needs")


def _safetensors(folder: Path) -> list[Path]:
    """Return the safetensors files, or [] if any is missing."""
    files = [folder / name for name in weight_names(folder)]
    return files if all(file.exists() for file in files) else []


def _weight_files(folder: Path) -> list[Path]:
    if files := _safetensors(folder):
        return files
    if (folder / PICKLE).exists():
        return [folder / PICKLE]
    raise GatewayError(f"{folder} has neither whole safetensors weights nor a {PICKLE}")


def _read_pickle(path: Path) -> dict[str, torch.Tensor]:
    refusal = f"{path} is damaged, or holds more than tensors. Nothing in it was run"
    try:
        # Passed explicitly, the option also outranks torch's environment variables.
        tensors = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise anything
        # Torch's own message is left out, since it advises turning the protection off.
        raise GatewayError(f"{refusal} ({type(error).__name__})") from error
    if not isinstance(tensors, dict) or not all(map(torch.is_tensor, tensors.values())):
        raise GatewayError(refusal)
    return tensors
