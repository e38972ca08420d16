"""One entry of models.json."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    PrivateAttr,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from gateway.config.hub_name import HUB_PREFIX, HubName, could_be_repository, is_address
from gateway.config.ollama import OLLAMA_PREFIX, find_pulled
from gateway.config.quantizations import QUANTIZATIONS, unknown_quantization
from gateway.config.traits import engine_traits
from gateway.errors import GatewayError
from gateway.sampling.settings import Sampling

BUILTIN_PREFIX = "builtin:"
DEFAULT_CONTEXT = 8192
MAX_ID = 256
COMMON_KEYS = (
    "id",
    "engine",
    "source",
    "revision",
    "name",
    "aliases",
    "backends",
    "preload",
    "moderation",
)
# A worker does not read these.
SERVER_KEYS = {"name", "aliases", "preload", "sampling", "defaults", "token_ids", "moderation"}
MODEL_SUFFIXES = (".gguf", ".safetensors", ".json", ".jinja")

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
ModelId = Annotated[str, Field(min_length=1, max_length=MAX_ID)]
BackendName = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=64)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class Defaults(Section):
    """The values for the fields that a request leaves out."""

    system: str | None = Field(None, min_length=1)
    max_tokens: int | None = Field(None, ge=1, lt=2**63)
    stop: list[Annotated[str, Field(min_length=1, max_length=256)]] = Field([], max_length=32)
    reasoning_effort: Effort | None = None
    thinking_budget: int | None = Field(None, ge=0, lt=2**63)
    chat_template_kwargs: dict[str, JsonValue] = {}
    truncation: Literal["auto", "disabled"] = "disabled"


class ModelEntry(Section):
    """One model's settings. Validation makes a local `source` an absolute path.

    Every entry may have the common keys. Its engine's traits say which of the rest it may have.
    """

    id: ModelId
    engine: str = "llama.cpp"
    source: str = Field(min_length=1)
    revision: str | None = None
    name: str | None = None
    aliases: list[ModelId] = Field([], max_length=64)
    backends: list[BackendName] | None = Field(None, min_length=1)
    preload: bool = False
    moderation: Literal["off"] | None = None

    options: dict[str, JsonValue] = {}
    """Settings for an engine from another package, passed to it unchanged."""

    threads: int | None = Field(None, ge=1, le=512)
    mmproj: str | None = Field(None, min_length=1)
    lora: str | None = Field(None, min_length=1)
    chat_template: str | None = Field(None, min_length=1)
    quantization: Annotated[str, StringConstraints(to_upper=True)] | None = None
    context: int | None = Field(None, ge=2, le=2**24)
    kv_tokens: int | None = Field(None, ge=2, le=2**25)
    kv_type: Literal["f16", "q8_0"] = "f16"
    parallel: int = Field(8, ge=1, le=128)
    gpu_layers: int | None = Field(None, ge=0, le=2**16)
    rpc_servers: list[Annotated[str, Field(pattern=r"^[\w.-]+:\d{1,5}$")]] = []
    sampling: Sampling = Sampling()
    defaults: Defaults = Defaults()
    image_max_tokens: int = Field(1024, ge=16, le=16_384)
    cpu_kernels: bool = True
    prefix_cache: bool = True
    prefill_ahead: bool = True
    forced_tokens: bool = True
    drafts: bool = True
    draft_model: str | None = Field(None, min_length=1)
    pooling: Literal["mean", "cls", "last"] | None = None

    token_ids: bool = False
    ad_label: str = "ad"
    stages: list[Literal["ngrams", "encoder"]] | None = Field(None, min_length=1)

    _modified: list[tuple[str, int, int]] = PrivateAttr([])
    """Each local file's name, size and time. `==` compares them, so a reload sees new weights."""

    def model_post_init(self, _: Any) -> None:
        files = [file for source in self.sources for file in _files_of(source)]
        self._modified = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files]

    @property
    def sources(self) -> list[str]:
        """Every path or hub name in the entry."""
        companions = [self.mmproj, self.draft_model, self.lora, self.chat_template]
        return [self.source, *filter(None, companions)]

    @property
    def names(self) -> list[str]:
        """The names that a request may use for the entry."""
        return [self.id, *self.aliases]

    @property
    def is_classifier(self) -> bool:
        return engine_traits(self.engine).task == "classify"

    @property
    def load_key(self) -> str:
        """A key that is equal for entries that the same worker can serve."""
        keys = self.model_dump_json(exclude=SERVER_KEYS)
        return f"{keys} {self.sets_parallel} {self._modified}"

    @property
    def sets_parallel(self) -> bool:
        """Whether `parallel` was set. If not, it may be lowered so that the model fits."""
        return "parallel" in self.model_fields_set

    @property
    def hub_name(self) -> HubName | None:
        """The source on the hub, with the entry's revision and quantization. None if local."""
        if not self.source.startswith(HUB_PREFIX):
            return None
        name = HubName.parse(self.source)
        return replace(
            name,
            revision=name.revision or self.revision,
            quantization=name.quantization or self.quantization,
        )

    @property
    def projector(self) -> Self | None:
        """The mmproj as a source of its own."""
        return self._companion(self.mmproj) if self.mmproj else None

    @property
    def draft(self) -> Self | None:
        """The draft model as a source of its own, unless drafts are switched off."""
        return self._companion(self.draft_model) if self.draft_model and self.drafts else None

    @property
    def lora_source(self) -> Self | None:
        """The lora as a source of its own."""
        return self._companion(self.lora) if self.lora else None

    @property
    def template(self) -> Self | None:
        """The chat template as a source of its own."""
        return self._companion(self.chat_template) if self.chat_template else None

    def _companion(self, source: str) -> Self:
        """Copy the entry with another source, keeping the revision for the same repository."""
        own, revision = self.hub_name, None
        if own and source.startswith(HUB_PREFIX):
            revision = own.revision if HubName.parse(source).repository == own.repository else None
        changes = {"source": source, "revision": revision, "quantization": None}
        return self.model_copy(update=changes)

    @property
    def allowed_backends(self) -> list[str]:
        """The backends that the entry may use, best first. An empty list allows any."""
        if self.gpu_layers == 0:
            return ["cpu"]
        return self.backends or list(engine_traits(self.engine).default_backends)

    @model_validator(mode="before")
    @classmethod
    def _with_ollamas_parameters(cls, keys: Any) -> Any:
        source = keys.get("source") if isinstance(keys, dict) else None
        if not (isinstance(source, str) and (model := find_pulled(source))):
            return keys
        try:
            return model.under(keys)
        except GatewayError:
            return keys  # its load says what is wrong, and the other entries still serve

    @field_validator("chat_template")
    @classmethod
    def _check_is_source(cls, source: str | None) -> str | None:
        if source and ("{{" in source or "{%" in source):
            raise ValueError("it names a file. Save the template in one, and give its path")
        return source

    @field_validator("source", "mmproj", "draft_model", "lora", "chat_template")
    @classmethod
    def _locate(cls, source: str | None, info: ValidationInfo) -> str | None:
        if source is None:
            return None
        engine = info.data.get("engine", "")
        traits = engine_traits(engine)
        if source.startswith(BUILTIN_PREFIX):
            if source not in traits.builtin_sources:
                listed = ", ".join(traits.builtin_sources) or "none"
                raise ValueError(f"the built-in sources of the engine {engine} are: {listed}")
            return source
        if source.startswith(OLLAMA_PREFIX):
            return source
        folder = info.context["folder"] if info.context else Path()
        if traits.reads_hub and _names_hub(source, folder):
            return str(HubName.parse(source))
        if source.startswith(HUB_PREFIX):
            HubName.parse(source)
            return source.rstrip("/")
        return str((folder / os.path.expanduser(source)).absolute())  # noqa: PTH111

    @field_validator("quantization")
    @classmethod
    def _check_quantization(cls, name: str | None) -> str | None:
        if name is not None and name not in QUANTIZATIONS:
            raise ValueError(unknown_quantization(name))
        return name

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if (own := engine_traits(self.engine).keys) is not None:
            for key, field in ModelEntry.model_fields.items():
                if key not in (*COMMON_KEYS, *own) and getattr(self, key) != field.default:
                    raise ValueError(f"{key} does not apply to the engine {self.engine}")
        return self

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.context and self.kv_tokens and self.kv_tokens < self.context:
            raise ValueError(f"kv_tokens ({self.kv_tokens}) is below context ({self.context})")
        if self.revision and not self.source.startswith(HUB_PREFIX):
            raise ValueError("revision applies only to an hf: source")
        if self.quantization and self.source.lower().endswith(".gguf"):
            raise ValueError("quantization does not apply to a GGUF file, which is served as it is")
        if self.source.startswith(HUB_PREFIX):
            name = HubName.parse(self.source)
            for key in ("revision", "quantization"):
                own, named = getattr(self, key), getattr(name, key)
                if own and named and own != named:
                    raise ValueError(f"{key} is {own}, but source names {named}")
        if self.quantization and self.source.startswith(OLLAMA_PREFIX):
            raise ValueError("quantization does not apply to Ollama's models: their tag names it")
        if self.template and (held := self.template.hub_name) and not held.is_template:
            raise ValueError("chat_template must name a .jinja or .json file in its repository")
        if self.backends and "rpc" in self.backends and not self.rpc_servers:
            raise ValueError("backends lists rpc, but there are no rpc_servers")
        if self.gpu_layers == 0 and self.backends and "cpu" not in self.backends:
            raise ValueError("gpu_layers is 0, which means the CPU, but backends leaves out cpu")
        return self


def _names_hub(source: str, folder: Path) -> bool:
    """Return whether a source is on the hub.

    OWNER/REPO is a path wherever OWNER is a folder, so a typo in a path downloads nothing.
    """
    if source.startswith(HUB_PREFIX) or is_address(source):
        return True
    return could_be_repository(source) and not os.path.lexists(folder / source.split("/")[0])


def _files_of(source: str) -> list[Path]:
    """Return the local files of a source whose change means new weights."""
    pulled = find_pulled(source)
    files = [pulled.manifest if pulled else Path(source)]
    if os.path.isdir(source):  # noqa: PTH112 (Path raises on a name that is too long)
        files = sorted(each for each in files[0].glob("*") if each.suffix in MODEL_SUFFIXES)
    return list(filter(os.path.exists, files))
