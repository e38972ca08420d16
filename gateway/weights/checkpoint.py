"""A folder of safetensors weights, as transformers saves it."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from gateway.errors import GatewayError
from gateway.weights.architecture import Architecture
from gateway.weights.description import read_json

INDEX_FILE = "model.safetensors.index.json"
DESCRIPTION_FILES = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    INDEX_FILE,
]


class _Index(BaseModel):
    weight_map: dict[str, str]


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.architecture = Architecture.read(folder / "config.json")
        self.weight_names = ["model.safetensors"]
        if (folder / INDEX_FILE).exists():
            index = read_json(folder / INDEX_FILE, _Index)
            self.weight_names = sorted(set(index.weight_map.values()))
        for name in self.weight_names:
            if Path(name).name != name or not name.endswith(".safetensors"):
                raise GatewayError(f"{INDEX_FILE} names {name!r}, not a safetensors file beside it")

    def complete(self) -> Self:
        """This checkpoint, once all of its weights are there."""
        for name in self.weight_names:
            if not (self.folder / name).exists():
                raise GatewayError(
                    f"{self.folder / name} does not exist. Only safetensors and GGUF weights are "
                    "read, never a pickle such as pytorch_model.bin"
                )
        return self

    def files(self) -> list[Path]:
        paths = (self.folder / name for name in DESCRIPTION_FILES + self.weight_names)
        return [path for path in paths if path.exists()]
