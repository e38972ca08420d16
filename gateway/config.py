"""models.json, format 1."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from gateway.errors import GatewayError, field_path
from gateway.sampling.settings import Sampling

HUB_PREFIX = "hf:"
BUILTIN_ADS = "builtin:ads"
SHIPPED_CONFIG = Path(__file__).with_name("models.json")
MAX_CONFIG_BYTES = 2**20
DEFAULT_CONTEXT = 8192
DEFAULT_THRESHOLD = 0.9

BackendName = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=64)]
Host = Annotated[str, StringConstraints(to_lower=True, pattern="^[^/@ ]+$")]
Origin = Annotated[str, StringConstraints(to_lower=True, pattern=r"^(\*|[\w+.-]+://[^/*@ ]+)$")]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class ModelEntry(_Section):
    """One entry of models.json. A local `source` is an absolute path by the time it is here."""

    id: str = Field(min_length=1, max_length=256)
    engine: str = "llama.cpp"
    source: str = Field(min_length=1)
    mmproj: str | None = Field(None, min_length=1)
    revision: str | None = None
    name: str | None = None
    context: int | None = Field(None, ge=2, le=2**24)
    kv_tokens: int | None = Field(None, ge=2, le=2**25)
    parallel: int = Field(8, ge=1, le=128)
    backends: list[BackendName] | None = Field(None, min_length=1)
    gpu_layers: int | None = Field(None, ge=0, le=2**16)
    threads: int | None = Field(None, ge=1, le=512)
    sampling: Sampling = Sampling()
    image_max_tokens: int = Field(1024, ge=16, le=16_384)
    kv_type: Literal["f16", "q8_0"] = "f16"
    prefix_cache: bool = True
    forced_tokens: bool = True
    drafts: bool = True
    pooling: Literal["mean", "cls", "last"] | None = None
    preload: bool = False
    rpc_servers: list[Annotated[str, Field(pattern=r"^[\w.-]+:\d{1,5}$")]] = []
    ad_label: str = "ad"
    stages: list[Literal["ngrams", "encoder"]] | None = Field(None, min_length=1)

    @property
    def is_classifier(self) -> bool:
        return self.engine == "classifier"

    @property
    def projector(self) -> Self | None:
        """The mmproj as a source of its own. It shares the revision if it shares the repository."""
        if not self.mmproj:
            return None
        together = self.mmproj.split("/")[:2] == self.source.split("/")[:2]
        revision = self.revision if together else None
        return self.model_copy(update={"source": self.mmproj, "revision": revision})

    @property
    def allowed_backends(self) -> list[str]:
        """Best first. None listed means any."""
        if self.gpu_layers == 0 or (self.is_classifier and not self.backends):
            return ["cpu"]
        return self.backends or []

    @field_validator("source", "mmproj")
    @classmethod
    def _locate(cls, source: str | None, info: ValidationInfo) -> str | None:
        if source is None:
            return None
        if source.startswith("builtin:"):
            if source != BUILTIN_ADS or info.data.get("engine") != "classifier":
                raise ValueError(f"the one built-in is {BUILTIN_ADS}, for the engine classifier")
            return source
        if not source.startswith(HUB_PREFIX):
            folder = info.context["folder"] if info.context else Path()
            return str((folder / Path(source).expanduser()).absolute())
        parts = source.removeprefix(HUB_PREFIX).rstrip("/").split("/")
        if len(parts) < 2 or {"", ".", ".."} & set(parts):
            raise ValueError("a hub source is written hf:OWNER/REPO[/FILE_OR_FOLDER]")
        return source.rstrip("/")

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.context and self.kv_tokens and self.kv_tokens < self.context:
            raise ValueError(f"kv_tokens ({self.kv_tokens}) is below context ({self.context})")
        if self.revision and not self.source.startswith(HUB_PREFIX):
            raise ValueError("revision applies only to an hf: source")
        if self.backends and "rpc" in self.backends and not self.rpc_servers:
            raise ValueError("backends lists rpc, but there are no rpc_servers")
        if self.gpu_layers == 0 and self.backends and "cpu" not in self.backends:
            raise ValueError("gpu_layers is 0, which means the CPU, but backends leaves out cpu")
        return self


class Moderation(_Section):
    model: str
    mode: Literal["score", "block"] = "score"
    threshold: float = Field(DEFAULT_THRESHOLD, gt=0, le=1)


class Config(_Section):
    version: Literal[1]
    models: list[ModelEntry] = Field(min_length=1)
    default_model: str | None = None
    moderation: Moderation | None = None
    image_hosts: list[Host] = []
    allowed_hosts: list[Host] = []
    cors_origins: list[Origin] = []
    max_loaded_models: int | None = Field(None, ge=1)
    memory_limit: ByteSize | None = None
    idle_seconds: float | None = Field(None, gt=0)
    max_queue: int = Field(512, ge=1)
    load_wait_seconds: float = Field(120, ge=0)
    hang_seconds: float = Field(60, ge=2)
    drain_seconds: float = Field(30, ge=0)
    retention_days: float | None = Field(None, gt=0, le=100_000)

    @model_validator(mode="after")
    def _check_ids(self) -> Self:
        ids = [entry.id for entry in self.models]
        if repeated := _repeated(ids):
            raise ValueError(f"more than one entry has the id {repeated!r}")
        classifiers = [entry.id for entry in self.models if entry.is_classifier]
        if self.default_model is not None and self.default_model not in {*ids} - {*classifiers}:
            raise ValueError(f"default_model {self.default_model!r} is not the id of a chat entry")
        if self.moderation and self.moderation.model not in classifiers:
            raise ValueError(
                f"moderation: model: {self.moderation.model!r} is not the id of an entry "
                "whose engine is classifier"
            )
        return self

    @property
    def threshold(self) -> float:
        return self.moderation.threshold if self.moderation else DEFAULT_THRESHOLD

    def is_prefilter(self, entry: ModelEntry) -> bool:
        return self.moderation is not None and self.moderation.model == entry.id

    def entry(self, model_id: str | None) -> ModelEntry:
        """The entry with this id, or the default one."""
        if model_id is None:
            first = min(self.models, key=lambda entry: entry.is_classifier)
            model_id = self.default_model or first.id
        for entry in self.models:
            if entry.id == model_id:
                return entry
        known = ", ".join(entry.id for entry in self.models)
        message = f"The model {model_id!r} does not exist. The models are: {known}."
        raise GatewayError(message, status=404, param="model", code="model_not_found")

    def language_model(self, model_id: str | None) -> ModelEntry:
        if (entry := self.entry(model_id)).is_classifier:
            message = f"The model {entry.id!r} is a classifier. Use /v1/moderations or /predict."
            raise GatewayError(message, param="model", code="wrong_model_kind")
        return entry

    def classifier(self, model_id: str | None) -> ModelEntry:
        """This one, else the pre-filter, else the first. OpenAI's own names ask for no one."""
        listed = any(entry.id == model_id for entry in self.models)
        if model_id and (listed or not model_id.startswith(("omni-moderation", "text-moderation"))):
            entry = self.entry(model_id)
        elif self.moderation:
            entry = self.entry(self.moderation.model)
        else:
            entry = max(self.models, key=lambda entry: entry.is_classifier)
        if not entry.is_classifier:
            message = (
                f"Moderation needs an entry whose engine is classifier, and {entry.id!r} is not."
            )
            raise GatewayError(message, param="model", code="wrong_model_kind")
        return entry


def default_config_path() -> Path:
    return own if (own := Path("models.json")).exists() else SHIPPED_CONFIG


def load_config(path: str | Path | None = None) -> Config:
    """Read this file, else ./models.json, else the shipped one."""
    path = default_config_path() if path is None else path
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise ValueError(f"the file is larger than the limit of {MAX_CONFIG_BYTES:,} bytes")
        document = json.loads(content, object_pairs_hook=_object_without_nulls)
    except OSError as error:
        raise GatewayError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise GatewayError(f"{path}: not valid JSON: {error}") from error
    return _validate(document, Path(path).parent, origin=str(path))


def single_model_config(source: str, engine: str = "llama.cpp") -> Config:
    """A configuration of one model, whose id is the last part of its source."""
    entry = {"id": Path(source).absolute().name.removesuffix(".gguf"), "source": source}
    config = _validate(
        {"version": 1, "models": [entry | {"engine": engine}]}, Path(), origin="--model"
    )
    if (
        not source.startswith((HUB_PREFIX, BUILTIN_ADS))
        and not Path(config.models[0].source).exists()
    ):
        raise GatewayError(f"{source} does not exist. A hub model is written hf:OWNER/REPO.")
    return config


def _repeated(names: list[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


def _object_without_nulls(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := _repeated([key for key, _ in pairs]):
        raise ValueError(f"the key {repeated!r} appears twice in one object")
    return {key: value for key, value in pairs if value is not None}


def _validate(document: Any, folder: Path, origin: str) -> Config:
    try:
        return Config.model_validate(document, context={"folder": folder})
    except ValidationError as error:
        lines = []
        for mistake in error.errors():
            cause = mistake["msg"].removeprefix("Value error, ")
            if mistake["type"] == "extra_forbidden":
                cause = "unknown key"
            lines.append(
                ": ".join(filter(None, [origin, *_place(document, mistake["loc"]), cause]))
            )
        raise GatewayError("\n".join(lines)) from error


def _place(document: Any, location: tuple[int | str, ...]) -> list[str]:
    match location:
        case ("models", int(index), *key):
            match document["models"][index]:
                case {"id": str(model_id)}:
                    return [f"entry {model_id!r}", field_path(tuple(key))]
    return [field_path(location)]
