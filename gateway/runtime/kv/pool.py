"""The ledger of the KV pool: which cells each slot holds, and which prefixes can be reused."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gateway.runtime.kv.radix_tree import Node, outside_images
from gateway.runtime.runner import PoolEdit, Rewind, Share, Truncate


@dataclass(frozen=True, slots=True)
class Prefix:
    namespace: str
    node: Node
    length: int
    matched: int
    """How far the tokens agree with the tree. It is more than `length` where a state is lacking."""


class KvPool:
    """A slot is one of the model's sequence ids. Released, it stays as a cached prefix."""

    def __init__(self, cells: int, slots: int, edit: Callable[[PoolEdit], None]) -> None:
        """`edit` makes each change in the model's own pool."""
        self.capacity = cells
        self.used = 0
        self.pinned = 0
        """The cells of slots in use."""
        self.idle: OrderedDict[int, None] = OrderedDict()
        """The slots that only cache a prefix, least recently used first."""
        self.before_eviction: Callable[[int], None] = lambda slot: None
        self._edit = edit
        self._roots: dict[str, Node] = {}
        self._tips: dict[int, Node] = {}
        self._namespaces: dict[int, str] = {}
        self._empty = list(reversed(range(slots)))
        self._slots = slots

    def length(self, slot: int) -> int:
        return self._tips[slot].end

    def namespace(self, slot: int) -> str:
        return self._namespaces[slot]

    def tokens(self, slot: int) -> list[int]:
        tokens: list[int] = []
        for node in reversed(list(self._tips[slot].path())):
            tokens += node.tokens
        return tokens

    def longest_prefix(self, tokens: list[int], namespace: str, *, resumable: bool) -> Prefix:
        """Find the longest prefix that a slot holds, short of the last token, which gives logits.

        A `resumable` one ends where an idle slot does, so it has its recurrent state.
        """
        best = root = self._roots.get(namespace) or Node()
        longest = matched = 0
        for node, agreed in root.matches(tokens[:-1]):
            length = outside_images(tokens, agreed)
            matched = max(matched, length)
            if length > longest and (not resumable or (length == node.end and self._idle_at(node))):
                best, longest = node, length
        return Prefix(namespace, best, longest, matched)

    def agreements(self, tokens: list[int], namespace: str) -> Iterator[tuple[int, set[int], bool]]:
        """Yield lengths that agree, the slots that hold each, and if an idle one ends there."""
        for node, agreed in (self._roots.get(namespace) or Node()).matches(tokens):
            yield agreed, node.holders, agreed == node.end and bool(self._idle_at(node))

    def unpinned(self, prefix: Prefix) -> int:
        """Count the extra cells that would be in use once this prefix is claimed."""
        ends = [(min(node.end, prefix.length), node) for node in prefix.node.path()]
        return sum(max(end - node.start, 0) for end, node in ends if not node.running)

    def claim(self, prefix: Prefix) -> int:
        """Take a slot that is not in use, and start it with this prefix."""
        node = prefix.node.split(prefix.length)
        if ending_here := self._idle_at(node):  # a conversation's next turn goes on in place
            slot = ending_here[0]
        elif self._empty or self._least_recent() not in node.holders:
            slot = self._share(node, prefix.namespace)
        else:  # the slot that would be evicted holds this prefix, so it is cut back instead
            slot = self._least_recent()
            self.before_eviction(slot)
            self._cut(slot, node)
        self.idle.pop(slot, None)
        self._pin(slot, 1)
        return slot

    def fork(self, slot: int) -> None:
        """Cache the slot as it is now, recurrent state and all, in another slot."""
        if not self._empty:
            self._evict(self._least_recent())
        twin = self._empty.pop()
        self._tips[twin], self._namespaces[twin] = self._tips[slot], self._namespaces[slot]
        for node in self._tips[slot].path():
            node.holders.add(twin)
        self.idle[twin] = None
        self._edit(Share(slot, twin, self.length(slot)))

    def release(self, slot: int, *, keep: bool = True) -> None:
        self._pin(slot, -1)
        self.idle[slot] = None
        if not (keep and self.length(slot)):
            self._clear(slot)

    def discard(self, slot: int) -> None:
        """Free an idle slot's cells, with no copy to a tier."""
        self._clear(slot)

    def extend(self, slot: int, tokens: list[int]) -> None:
        """Record new cells, dropping the least recently used leaves to make room."""
        tip = self._tips[slot]
        if tip.parent and len(tip.holders) == 1:
            tip.tokens += tokens
        else:
            tip = self._tips[slot] = tip.grow(tokens)
            tip.holders, tip.running = {slot}, 1
        self.used += len(tokens)
        self.pinned += len(tokens)
        while self.used > self.capacity:
            self._evict(self._least_recent())

    def rewind(self, slot: int, length: int) -> None:
        """Take back the cells of a failed draft, which are all in the slot's last node."""
        tip = self._tips[slot]
        if surplus := tip.end - length:
            del tip.tokens[-surplus:]
            self.used -= surplus
            self.pinned -= surplus
            self._edit(Rewind(slot, length))

    def next_evicted(self) -> Iterator[int]:
        """Yield the idle slots that must go to free a quarter of the slots and of the cells."""
        slots, cells = len(self._empty), self.capacity - self.used
        for slot in self.idle:
            if 4 * slots >= self._slots and 4 * cells >= self.capacity:
                return
            yield slot
            slots += 1
            cells += len(self._tips[slot].tokens)

    def _least_recent(self) -> int:
        return next(iter(self.idle))

    def _idle_at(self, node: Node) -> list[int]:
        return [slot for slot in node.holders if self._tips[slot] is node and slot in self.idle]

    def _share(self, node: Node, namespace: str) -> int:
        if not self._empty:
            self._evict(self._least_recent())
        slot = self._empty.pop()
        if node.parent:
            self._edit(Share(min(node.holders), slot, node.end))
        for each in node.path():
            each.holders.add(slot)
        self._tips[slot] = node if node.parent else self._roots.setdefault(namespace, node)
        self._namespaces[slot] = namespace
        return slot

    def _pin(self, slot: int, change: int) -> None:
        for node in self._tips[slot].path():
            self.pinned -= bool(node.running) * len(node.tokens)
            node.running += change
            self.pinned += bool(node.running) * len(node.tokens)

    def _evict(self, slot: int) -> None:
        self.before_eviction(slot)
        self._clear(slot)

    def _clear(self, slot: int) -> None:
        namespace = self._namespaces.pop(slot)
        self._cut(slot, self._roots[namespace])
        del self._tips[slot], self.idle[slot]
        self._empty.append(slot)
        if not self._roots[namespace].children and namespace not in self._namespaces.values():
            del self._roots[namespace]

    def _cut(self, slot: int, ancestor: Node) -> None:
        for node in self._tips[slot].path():
            if node is ancestor:
                break
            node.holders.remove(slot)
            if not node.holders:
                node.detach()
                self.used -= len(node.tokens)
        self._tips[slot] = ancestor
        self._edit(Truncate(slot, ancestor.end))
