"""A radix tree of KV cells. A node is a run of cells; a slot holds the path to one node."""

from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(eq=False, slots=True)
class Node:
    parent: "Node | None" = None
    start: int = 0
    tokens: list[int] = field(default_factory=list)
    children: dict[int, list["Node"]] = field(default_factory=dict)
    """By first token. Two slots that computed the same tokens apart hold different cells."""
    holders: set[int] = field(default_factory=set)
    running: int = 0
    """How many of the holders are in use."""

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)

    def path(self) -> Iterator["Node"]:
        """Yield this node and its ancestors, without the root."""
        node = self
        while node.parent:
            yield node
            node = node.parent

    def grow(self, tokens: list[int]) -> "Node":
        child = Node(self, self.end, list(tokens))
        child._attach()
        return child

    def detach(self) -> None:
        assert self.parent
        siblings = self.parent.children[self.tokens[0]]
        siblings.remove(self)
        if not siblings:
            del self.parent.children[self.tokens[0]]

    def split(self, length: int) -> "Node":
        """Return the node on this path that ends at `length`, splitting one if needed.

        This node keeps its own end.
        """
        node = self
        while node.parent and node.start >= length:
            node = node.parent
        if node.parent is None or node.end == length:
            return node
        node.detach()
        head = node.parent.grow(node.tokens[: length - node.start])
        head.holders, head.running = set(node.holders), node.running
        node.parent, node.start, node.tokens = head, length, node.tokens[length - node.start :]
        node._attach()
        return head

    def matches(self, tokens: list[int]) -> Iterator[tuple["Node", int]]:
        """Yield each node from here down that the tokens reach, and the length that agrees."""
        pending = [self]
        while pending:
            node = pending.pop()
            length = node.start + common_length(node.tokens, tokens[node.start : node.end])
            yield node, length
            if length == node.end < len(tokens):
                pending += node.children.get(tokens[length], ())

    def _attach(self) -> None:
        assert self.parent
        self.parent.children.setdefault(self.tokens[0], []).append(self)


def common_length(first: list[int], second: list[int]) -> int:
    if first == second:
        return len(first)
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def outside_images(tokens: list[int], length: int) -> int:
    """Return `length`, or the start of the image that it would cut."""
    while 0 < length < len(tokens) and tokens[length - 1] == tokens[length] < 0:
        length -= 1
    return length
