"""Divides `cache_memory` between the loaded models, and tells them of `cache_disk`."""

from pathlib import Path

from gateway.config.cache import CacheLimits, DiskLimits
from gateway.config.folders import data_folder
from gateway.config.settings import Config

LARGEST_DEFAULT = 8 * 10**9
MAX_DISK_DAYS = 7


def cache_limits(
    config: Config, *, machine: int, models: int, sharers: int, on_host: int = 0
) -> CacheLimits:
    """`models` is the memory of those that are loaded, and `on_host` its part of the machine's.

    The default takes only what they leave.
    """
    memory: int | None = config.cache_memory
    if memory is None:
        memory = min(machine // 8, LARGEST_DEFAULT, max(machine - on_host, 0) // 2)
        if config.memory_limit:
            memory = min(memory, max(config.memory_limit - models, 0))
    disk = None
    if config.cache_disk:
        disk = DiskLimits(str(disk_folder()), int(config.cache_disk), max_disk_age(config))
    return CacheLimits(memory // sharers, disk)


def disk_folder() -> Path:
    return data_folder() / "prefixes"


def max_disk_age(config: Config) -> float:
    return 86_400 * min(MAX_DISK_DAYS, config.retention_days or MAX_DISK_DAYS)
