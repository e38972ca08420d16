"""Divides `cache_memory` between the loaded models, and tells them of `cache_disk`."""

from pathlib import Path

import psutil

from gateway.config.cache import CacheLimits, DiskLimits
from gateway.config.folders import data_folder
from gateway.config.settings import Config

LARGEST_DEFAULT = 8 * 10**9
MAX_DISK_DAYS = 7
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def machine_memory() -> int:
    """Or its container's, if that is less."""
    limits = [Path(file).read_text().strip() for file in CONTAINER_LIMITS if Path(file).exists()]
    return min([psutil.virtual_memory().total, *map(int, filter(str.isdigit, limits))])


def cache_limits(config: Config, *, machine: int, models: int, sharers: int) -> CacheLimits:
    """`models` is the memory of those that are loaded. The default takes only what they leave."""
    memory: int | None = config.cache_memory
    if memory is None:
        memory = min(machine // 8, LARGEST_DEFAULT)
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
