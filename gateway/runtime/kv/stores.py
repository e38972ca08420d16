"""Opens, resizes and closes a model's block stores, as the server's limits say."""

from dataclasses import dataclass

from gateway.config.cache import CacheLimits
from gateway.runtime.kv.disk.store import DiskStore
from gateway.runtime.kv.store import BlockStore, MemoryStore
from gateway.runtime.kv.tier import BlockSizes, Tier


@dataclass(frozen=True)
class Cacheable:
    """A model whose cells can be saved."""

    fingerprint: str
    """A hash of all that its cells depend on, other than their tokens."""
    sizes: BlockSizes


def stores_for(limits: CacheLimits, model: Cacheable, old: list[BlockStore]) -> list[BlockStore]:
    """Return the stores for these limits, the fastest first. An old one is kept where it can be."""
    stores: list[BlockStore] = []
    for store in old:
        if isinstance(store, MemoryStore) and limits.memory:
            store.resize(limits.memory)
            stores.append(store)
        elif isinstance(store, DiskStore) and store.limits == limits.disk:
            stores.append(store)
        else:
            store.close()
    kinds = {type(store) for store in stores}
    if limits.memory and MemoryStore not in kinds:
        stores.insert(0, MemoryStore(Tier(limits.memory, model.sizes)))
    if limits.disk and DiskStore not in kinds:
        stores.append(DiskStore(limits.disk, model.fingerprint, model.sizes))
    return stores
