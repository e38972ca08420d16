"""How much a loaded model may keep of the prefixes that leave its KV pool."""

from msgspec import Struct


class DiskLimits(Struct, frozen=True):
    folder: str
    """All models share it, and its size."""
    size: int
    max_age: float
    """In seconds."""


class CacheLimits(Struct, frozen=True, tag=True):
    memory: int = 0
    disk: DiskLimits | None = None
