"""Where a cache tier keeps its blocks' data. A new kind of tier is a subclass of `BlockStore`."""

from abc import ABC, abstractmethod
from collections.abc import Container

from gateway.runtime.kv.tier import Block, Tier
from gateway.runtime.sequence import Origin


class BlockStore(ABC):
    """The defaults suit a store that answers at once and never fails."""

    is_persistent = False
    """Whether it outlives the worker. It then gets every slot, and not only those to be evicted."""

    def __init__(self, tier: Tier) -> None:
        self.tier = tier

    @abstractmethod
    def put(self, block: Block, data: memoryview, origin: Origin) -> None: ...

    @abstractmethod
    def get(self, block: Block) -> memoryview | None:
        """Return the data of a block that is ready, or None if it has been lost."""

    @abstractmethod
    def drop(self, block: Block) -> None: ...

    def is_writable(self) -> bool:
        return True

    def touch(self, block: Block, origin: Origin) -> None:
        """Note a use of the block and of those above it."""
        self.tier.touch(block)

    def resize(self, capacity: int) -> None:
        self.tier.capacity = capacity
        for block in self.tier.shrink():
            self.drop(block)

    def lose(self, block: Block) -> None:
        """Forget a block whose data cannot be used, and all below it."""
        for removed in self.tier.remove(block):
            self.drop(removed)

    def forget(self, people: Container[str]) -> None:
        """Drop these people's blocks. The server itself deletes those of a store on disk."""
        return

    def prefetch(self, blocks: list[Block]) -> None:
        """Start to read these blocks, and stop reading any others."""
        return

    def is_ready(self, block: Block) -> bool:
        return True

    def await_read(self) -> None:
        """Wait briefly for a prefetched block."""
        return

    def await_writes(self) -> None:
        return

    def forget_lost(self) -> None:
        """Forget the blocks that have turned out to be missing since the last call."""
        return

    def close(self) -> None:
        return


class MemoryStore(BlockStore):
    def __init__(self, tier: Tier) -> None:
        super().__init__(tier)
        self._data: dict[Block, memoryview] = {}

    def put(self, block: Block, data: memoryview, origin: Origin) -> None:
        self._data[block] = data

    def get(self, block: Block) -> memoryview | None:
        return self._data.get(block)

    def drop(self, block: Block) -> None:
        del self._data[block]

    def forget(self, people: Container[str]) -> None:
        for person in [person for person in self.tier.blocks_of if person in people]:
            for block in list(self.tier.blocks_of.get(person, ())):
                self.lose(block)
