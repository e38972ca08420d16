"""A folder of safetensors weights, as transformers saves it."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from gateway.errors import GatewayError
from gateway.weights.architecture import GGUF_ARCHITECTURES, Architecture, cannot_import
from gateway.weights.encoder import ENCODERS, Encoder
from gateway.weights.encoder_tokenizer import EncoderTokenizer
from gateway.weights.json_file import read_json
from gateway.weights.sentence_modules import MODULE_FILES, SentenceModules, decoder_pooling
from gateway.weights.tokenizer import tokenizer_metadata

INDEX_FILE = "model.safetensors.index.json"
DESCRIPTION_FILES = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    INDEX_FILE,
    *MODULE_FILES,
]


class _Index(BaseModel):
    weight_map: dict[str, str]


class _Family(BaseModel):
    architectures: list[str] | None = None


def _architecture(folder: Path) -> Architecture | Encoder:
    config = folder / "config.json"
    name = (read_json(config, _Family).architectures or ["(none named)"])[0]
    if name in GGUF_ARCHITECTURES:
        return Architecture.read(config)
    if name not in ENCODERS:
        raise cannot_import(
            f"the architecture {name} is not Llama, Qwen2, Qwen3, BERT or XLM-R, and"
        )
    encoder = Encoder.read(config)
    SentenceModules.read(folder, encoder)  # to refuse before any weights are downloaded
    return encoder


def weight_names(folder: Path) -> list[str]:
    if not (folder / INDEX_FILE).exists():
        return ["model.safetensors"]
    names = sorted(set(read_json(folder / INDEX_FILE, _Index).weight_map.values()))
    for name in names:
        if Path(name).name != name or not name.endswith(".safetensors"):
            raise GatewayError(f"{INDEX_FILE} names {name!r}, not a safetensors file beside it")
    return names


def require_weights(folder: Path) -> list[Path]:
    paths = [folder / name for name in weight_names(folder)]
    for path in paths:
        if not path.exists():
            raise GatewayError(
                f"{path} does not exist. Only safetensors and GGUF weights are read, "
                "never a pickle such as pytorch_model.bin"
            )
    return paths


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.architecture = _architecture(folder)
        self.weight_names = weight_names(folder)

    def check_description(self) -> None:
        """Refuse all that can be refused without the weights."""
        architecture = self.architecture
        if isinstance(architecture, Architecture):
            tokenizer_metadata(self.folder, architecture.vocab_size)
            decoder_pooling(self.folder)
        else:
            EncoderTokenizer.read(self.folder).metadata(architecture.vocab_size, lowercases=False)

    def complete(self) -> Self:
        """Return this checkpoint, or raise if any of its weights are missing."""
        require_weights(self.folder)
        return self

    @property
    def lacks_modules(self) -> bool:
        """Whether this is an embedder that lacks any of the files that may name its pooling."""
        embeds = isinstance(self.architecture, Encoder) and not self.architecture.ranks
        return embeds and not all((self.folder / name).exists() for name in MODULE_FILES)

    def files(self) -> list[Path]:
        paths = (self.folder / name for name in DESCRIPTION_FILES + self.weight_names)
        return [path for path in paths if path.exists()]
