"""Divides `cache_memory` between the loaded models. Pure."""

from gateway.config.settings import Config

LARGEST_DEFAULT = 8 * 10**9


def memory_share(
    config: Config, *, machine: int, models: int, sharers: int, on_host: int = 0
) -> int:
    """Return one model's share of the cache. The default uses only what the models leave.

    `models` is the loaded models' memory, and `on_host` is the part of it in main memory.
    """
    memory: int | None = config.cache_memory
    if memory is None:
        memory = min(machine // 8, LARGEST_DEFAULT, max(machine - on_host, 0) // 2)
        if config.memory_limit:
            memory = min(memory, max(config.memory_limit - models, 0))
    return memory // sharers
