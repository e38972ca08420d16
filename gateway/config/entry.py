"""One entry of models.json."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from gateway.sampling.settings import Sampling

HUB_PREFIX = "hf:"
BUILTIN_ADS = "builtin:ads"
DEFAULT_CONTEXT = 8192
_FOREIGN_KEYS = {
    "llama.cpp": ["ad_label", "stages"],
    "classifier": ["kv_tokens", "mmproj", "pooling", "rpc_servers", "sampling"],
}

BackendName = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=64)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class ModelEntry(Section):
    """A local `source` is an absolute path by the time it is here."""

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

    _modified: list[float] = PrivateAttr([])
    """When its local files last changed. It counts in `==`, so a reload notices new weights."""

    def model_post_init(self, _: Any) -> None:
        files = filter(os.path.exists, filter(None, [self.source, self.mmproj]))
        self._modified = [Path(file).stat().st_mtime for file in files]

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
            return str((folder / os.path.expanduser(source)).absolute())  # noqa: PTH111
        parts = source.removeprefix(HUB_PREFIX).rstrip("/").split("/")
        if len(parts) < 2 or {"", ".", ".."} & set(parts):
            raise ValueError("a hub source is written hf:OWNER/REPO[/FILE_OR_FOLDER]")
        return source.rstrip("/")

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.context and self.kv_tokens and self.kv_tokens < self.context:
            raise ValueError(f"kv_tokens ({self.kv_tokens}) is below context ({self.context})")
        for key in _FOREIGN_KEYS.get(self.engine, []):
            if getattr(self, key) != ModelEntry.model_fields[key].default:
                raise ValueError(f"{key} does not apply to the engine {self.engine}")
        if self.revision and not self.source.startswith(HUB_PREFIX):
            raise ValueError("revision applies only to an hf: source")
        if self.backends and "rpc" in self.backends and not self.rpc_servers:
            raise ValueError("backends lists rpc, but there are no rpc_servers")
        if self.gpu_layers == 0 and self.backends and "cpu" not in self.backends:
            raise ValueError("gpu_layers is 0, which means the CPU, but backends leaves out cpu")
        return self
