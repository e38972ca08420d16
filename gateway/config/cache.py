"""How much a loaded model may keep of the prefixes that leave its KV pool."""

from msgspec import Struct


class DiskLimits(Struct, frozen=True):
    folder: str
    """All models share this folder and its size limit."""
    size: int
    max_age: float
    """The seconds from a request until its files expire."""
    since: float = 0
    """When the disk was turned on. The text of earlier requests is not written."""


class CacheLimits(Struct, frozen=True, tag=True):
    memory: int = 0
    disk: DiskLimits | None = None
