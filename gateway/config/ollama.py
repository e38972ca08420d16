"""The models that Ollama has pulled. Its folder is only ever read."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from gateway.errors import GatewayError
from gateway.sampling.settings import Sampling

OLLAMA_PREFIX = "ollama:"
REGISTRY, LIBRARY, LATEST = "registry.ollama.ai", "library", "latest"
SERVICE_FOLDER = Path("/usr/share/ollama/.ollama/models")  # where its Linux installer keeps them
MAX_LAYER_BYTES = 2**20  # of a manifest, a system prompt or parameters
SAMPLING_NAMES = {"repeat_penalty": "repetition_penalty"} | {n: n for n in Sampling.model_fields}
DEFAULT_NAMES = {"num_predict": "max_tokens", "stop": "stop"}
HUB_ADVICE = (
    "On the Hugging Face hub a model is named OWNER/REPO:QUANTIZATION, "
    "such as Qwen/Qwen3-4B-GGUF:Q4_K_M"
)

_STEP = r"\w[\w.-]{0,99}"
_NAME = re.compile(rf"(?:(?:({_STEP}(?::\d+)?)/)?({_STEP})/)?({_STEP})(?::({_STEP}))?", re.ASCII)


class _Layer(BaseModel):
    media_type: str = Field(alias="mediaType")
    digest: Annotated[str, Field(pattern=r"^sha256[:-][0-9a-fA-F]{64}$")]


class _Manifest(BaseModel):
    layers: list[_Layer] | None = None


@dataclass(frozen=True)
class OllamaModel:
    name: str
    manifest: Path
    blobs: dict[str, Path]
    """By the last word of their media type, such as `model` or `projector`."""

    @classmethod
    def find(cls, name: str) -> Self:
        """Return the model of a name such as `qwen3:4b`, in any case, as Ollama does."""
        if not (parts := _NAME.fullmatch(name)):
            raise GatewayError(f"an Ollama source is written {OLLAMA_PREFIX}NAME:TAG")
        host, space, model, tag = parts.groups()
        wanted = _short_name(host or REGISTRY, space or LIBRARY, model, tag or LATEST).lower()
        for found, manifest in pulled_models().items():
            if found.lower() == wanted:
                return cls._read(found, manifest)
        places = " or ".join(map(str, _folders()))
        raise GatewayError(
            f"Ollama has no model {name} in {places}. OLLAMA_MODELS names its folder. {HUB_ADVICE}"
        )

    @classmethod
    def _read(cls, name: str, manifest: Path) -> Self:
        try:
            layers = _Manifest.model_validate_json(_small_file(manifest)).layers or []
        except ValidationError:
            raise GatewayError(f"{manifest} is not one of Ollama's manifests") from None
        folder = manifest.parents[4] / "blobs"
        blobs = {
            layer.media_type.rpartition(".")[2]: folder / layer.digest.replace(":", "-")
            for layer in layers
        }
        return cls(name, manifest, blobs)

    @property
    def weights(self) -> Path:
        if "model" not in self.blobs:
            held = "tensors for Ollama's own engine" if "tensor" in self.blobs else "no weights"
            raise GatewayError(f"{self.name} has {held}, and no GGUF. {HUB_ADVICE}")
        if not self.blobs["model"].exists():
            raise GatewayError(f"{self.blobs['model']} does not exist. Run ollama pull {self.name}")
        return self.blobs["model"]

    @property
    def parameters(self) -> dict[str, Any]:
        if "params" not in self.blobs:
            return {}
        try:
            return TypeAdapter(dict[str, Any]).validate_json(_small_file(self.blobs["params"]))
        except ValidationError:
            raise GatewayError(f"the parameters of {self.name} are not a JSON object") from None

    @property
    def unused(self) -> list[str]:
        """What its Modelfile sets, and no key of an entry can."""
        unused = self.parameters.keys() - {*SAMPLING_NAMES, *DEFAULT_NAMES, "num_ctx"}
        return sorted(unused) + ["MESSAGE"] * ("messages" in self.blobs)

    def under(self, entry: dict[str, Any]) -> dict[str, Any]:
        """Return the entry's keys, with the model's parameters for those that it leaves out."""
        given = self.parameters
        sampling = {own: given[name] for name, own in SAMPLING_NAMES.items() if name in given}
        defaults = {own: given[name] for name, own in DEFAULT_NAMES.items() if given.get(name)}
        if defaults.get("max_tokens") in (-1, -2):  # no limit
            del defaults["max_tokens"]
        if "system" in self.blobs and (system := _small_file(self.blobs["system"])):
            defaults["system"] = system.decode(errors="replace")
        merged = {"context": given["num_ctx"]} if given.get("num_ctx") else {}
        merged |= entry
        for key, values in (("sampling", sampling), ("defaults", defaults)):
            if values and isinstance(own := entry.get(key, {}), dict):
                merged[key] = values | own
        return merged


def find_pulled(source: str) -> OllamaModel | None:
    """Return the model of an `ollama:` source, or None. Its load then says what is wrong."""
    if source.startswith(OLLAMA_PREFIX):
        with suppress(GatewayError):
            return OllamaModel.find(source.removeprefix(OLLAMA_PREFIX))
    return None


def advice_on_name(path: str) -> str:
    """Say how to name a model that was taken for a file, and is none."""
    name = Path(path).name
    if find_pulled(OLLAMA_PREFIX + name):
        return f"For Ollama's model, write {OLLAMA_PREFIX}{name}"
    return HUB_ADVICE if ":" in name else "A hub model is written hf:OWNER/REPO"


def pulled_models() -> dict[str, Path]:
    """Map each name, as `ollama list` shows it, to its manifest."""
    found: dict[str, Path] = {}
    for folder in _folders():
        with suppress(OSError):
            for manifest in sorted(folder.glob("manifests/*/*/*/[!.]*")):
                found.setdefault(_short_name(*manifest.parts[-4:]), manifest)
    return found


def _short_name(host: str, space: str, model: str, tag: str) -> str:
    return f"{host}/{space}/{model}:{tag}".removeprefix(f"{REGISTRY}/").removeprefix(f"{LIBRARY}/")


def _folders() -> list[Path]:
    if named := os.environ.get("OLLAMA_MODELS"):
        return [Path(named).expanduser().absolute()]
    return [Path("~/.ollama/models").expanduser(), SERVICE_FOLDER]


def _small_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_LAYER_BYTES + 1)
    except OSError as error:
        raise GatewayError(f"{path}: {error.strerror}") from error
    if len(content) > MAX_LAYER_BYTES:
        raise GatewayError(f"{path} is over the limit of {MAX_LAYER_BYTES:,} bytes")
    return content
