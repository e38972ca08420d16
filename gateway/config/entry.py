"""One entry of models.json."""

import os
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

from gateway.config.traits import engine_traits
from gateway.sampling.settings import Sampling

HUB_PREFIX = "hf:"
BUILTIN_PREFIX = "builtin:"
DEFAULT_CONTEXT = 8192
COMMON_KEYS = ("id", "engine", "source", "revision", "name", "backends", "preload")
SERVER_KEYS = {"name", "preload", "sampling", "defaults"}  # a worker does not read them

BackendName = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=64)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class Defaults(Section):
    """For the fields that a request leaves out."""

    truncation: Literal["auto", "disabled"] = "disabled"


class ModelEntry(Section):
    """A local `source` is an absolute path by the time it is here.

    Every entry may have the common keys. Its engine's traits say which of the rest it may have.
    """

    id: str = Field(min_length=1, max_length=256)
    engine: str = "llama.cpp"
    source: str = Field(min_length=1)
    revision: str | None = None
    name: str | None = None
    backends: list[BackendName] | None = Field(None, min_length=1)
    preload: bool = False

    options: dict[str, JsonValue] = {}
    """For an engine from another package, which gets it as it was written."""

    threads: int | None = Field(None, ge=1, le=512)
    mmproj: str | None = Field(None, min_length=1)
    context: int | None = Field(None, ge=2, le=2**24)
    kv_tokens: int | None = Field(None, ge=2, le=2**25)
    kv_type: Literal["f16", "q8_0"] = "f16"
    parallel: int = Field(8, ge=1, le=128)
    gpu_layers: int | None = Field(None, ge=0, le=2**16)
    rpc_servers: list[Annotated[str, Field(pattern=r"^[\w.-]+:\d{1,5}$")]] = []
    sampling: Sampling = Sampling()
    defaults: Defaults = Defaults()
    image_max_tokens: int = Field(1024, ge=16, le=16_384)
    prefix_cache: bool = True
    prefill_ahead: bool = True
    forced_tokens: bool = True
    drafts: bool = True
    draft_model: str | None = Field(None, min_length=1)
    pooling: Literal["mean", "cls", "last"] | None = None

    ad_label: str = "ad"
    stages: list[Literal["ngrams", "encoder"]] | None = Field(None, min_length=1)

    _modified: list[float] = PrivateAttr([])
    """When its local files last changed. It counts in `==`, so a reload notices new weights."""

    def model_post_init(self, _: Any) -> None:
        files = filter(os.path.exists, filter(None, [self.source, self.mmproj, self.draft_model]))
        self._modified = [Path(file).stat().st_mtime for file in files]

    @property
    def is_classifier(self) -> bool:
        return engine_traits(self.engine).task == "classify"

    @property
    def load_key(self) -> str:
        """Entries with the same one can be served by the same worker."""
        return f"{self.model_dump_json(exclude=SERVER_KEYS)} {self._modified}"

    @property
    def projector(self) -> Self | None:
        """The mmproj as a source of its own."""
        return self._companion(self.mmproj) if self.mmproj else None

    @property
    def draft(self) -> Self | None:
        """The draft model as a source of its own, unless drafts are switched off."""
        return self._companion(self.draft_model) if self.draft_model and self.drafts else None

    def _companion(self, source: str) -> Self:
        """It shares the revision if it shares the repository."""
        together = source.split("/")[:2] == self.source.split("/")[:2]
        revision = self.revision if together else None
        return self.model_copy(update={"source": source, "revision": revision})

    @property
    def allowed_backends(self) -> list[str]:
        """Best first. None listed means any."""
        if self.gpu_layers == 0:
            return ["cpu"]
        return self.backends or list(engine_traits(self.engine).default_backends)

    @field_validator("source", "mmproj", "draft_model")
    @classmethod
    def _locate(cls, source: str | None, info: ValidationInfo) -> str | None:
        if source is None:
            return None
        if source.startswith(BUILTIN_PREFIX):
            engine = info.data.get("engine", "")
            if source not in (builtins := engine_traits(engine).builtin_sources):
                listed = ", ".join(builtins) or "none"
                raise ValueError(f"the built-in sources of the engine {engine} are: {listed}")
            return source
        if not source.startswith(HUB_PREFIX):
            folder = info.context["folder"] if info.context else Path()
            return str((folder / os.path.expanduser(source)).absolute())  # noqa: PTH111
        parts = source.removeprefix(HUB_PREFIX).rstrip("/").split("/")
        if len(parts) < 2 or {"", ".", ".."} & set(parts):
            raise ValueError("a hub source is written hf:OWNER/REPO[/FILE_OR_FOLDER]")
        return source.rstrip("/")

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
        if self.backends and "rpc" in self.backends and not self.rpc_servers:
            raise ValueError("backends lists rpc, but there are no rpc_servers")
        if self.gpu_layers == 0 and self.backends and "cpu" not in self.backends:
            raise ValueError("gpu_layers is 0, which means the CPU, but backends leaves out cpu")
        return self
