"""The ledger of one cache tier: blocks of cells that were copied out of the KV pool."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field

from gateway.runtime.kv.radix_tree import common_length

BLOCK_TOKENS = 128
BLOCK_OVERHEAD, TOKEN_OVERHEAD = 4096, 80  # bytes, for the ledger itself or a file's header


@dataclass(eq=False, slots=True)
class Block:
    """The cells of some tokens, or of one image. With no tokens, the recurrent state at `start`.

    Its data cannot be split, so a child may branch off anywhere inside it.
    """

    name: str
    parent: "Block | None" = field(default=None, repr=False)
    start: int = 0
    tokens: list[int] = field(default_factory=list, repr=False)
    person: str = ""
    """The end user for whom it was written."""
    children: dict[tuple[int, int], "Block"] = field(default_factory=dict, repr=False)
    """By their start and first token."""
    states: dict[int, "Block"] = field(default_factory=dict, repr=False)

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)

    def path(self) -> Iterator["Block"]:
        """Yield this block and its ancestors, without the root."""
        block = self
        while block.parent:
            yield block
            block = block.parent


@dataclass(frozen=True, slots=True)
class Piece:
    """The part of a block that a sequence can use."""

    block: Block
    start: int
    end: int

    @property
    def tokens(self) -> list[int]:
        return self.block.tokens[self.start - self.block.start : self.end - self.block.start]


@dataclass(frozen=True, slots=True)
class BlockSizes:
    """The sizes in bytes of one cell and of one recurrent state."""

    cell: int
    state: int

    def of(self, tokens: list[int]) -> int:
        data = len(tokens) * (self.cell + TOKEN_OVERHEAD) if tokens else self.state
        return BLOCK_OVERHEAD + data


def block_name(parent: str, start: int, tokens: list[int]) -> str:
    """Hash the model, the namespace and every token up to a block's end into its name."""
    return hashlib.sha256(f"{parent} {start} {tokens}".encode()).hexdigest()


class Tier:
    """A tree of blocks for each namespace. The least recently used go first, and are leaves."""

    def __init__(self, capacity: int, sizes: BlockSizes, model: str = "") -> None:
        """`model` goes into the name of every block."""
        self.capacity = capacity
        self.used = 0
        self._sizes, self._model = sizes, model
        self._roots: dict[str, Block] = {}
        self._blocks: OrderedDict[Block, None] = OrderedDict()  # each before its parent
        self.blocks_of: dict[str, set[Block]] = {}
        """By person."""

    def size_of(self, block: Block) -> int:
        return self._sizes.of(block.tokens)

    def root(self, namespace: str) -> Block:
        return self.root_named(block_name(self._model + namespace, 0, []))

    def root_named(self, name: str) -> Block:
        return self._roots.get(name) or Block(name)

    def match(self, tokens: list[int], namespace: str) -> list[Piece]:
        """Return the pieces that hold the longest prefix of these tokens, in order."""
        pieces: list[Piece] = []
        parent, length = self.root(namespace), 0
        while length < len(tokens) and (block := parent.children.get((length, tokens[length]))):
            length += common_length(block.tokens, tokens[length : block.end])
            pieces.append(Piece(block, block.start, length))
            parent = block
        return pieces

    def sent_by(self, person: str, pieces: list[Piece], *, to_a_state: bool) -> int:
        """Return how far these pieces agree with a text that the person has in this tier.

        A text's beginning is stored once, so that part of it may be in others' blocks. With
        `to_a_state`, only texts that end in a recurrent state count: the rest are stored in part.
        """
        ends = {piece.block: piece.end for piece in pieces}
        longest, visited = 0, set()
        for own in self.blocks_of.get(person, ()):
            if to_a_state and own.tokens:
                continue
            reach = own.end
            for block in own.path():
                if block in ends:
                    longest = max(longest, min(reach, ends[block]))
                if block in ends or block in visited:
                    break
                visited.add(block)
                reach = block.start
        return longest

    def fits(self, parent: Block, tokens: list[int]) -> bool:
        """Return whether a new child fits together with its ancestors, which it needs."""
        above = sum(map(self.size_of, parent.path()))
        return above + self._sizes.of(tokens) <= self.capacity

    def add(self, parent: Block, start: int, tokens: list[int], person: str = "") -> Block:
        """Add a block. The tier may be over its capacity until `shrink` is called."""
        block = Block(block_name(parent.name, start, tokens), parent, start, tokens, person)
        self.blocks_of.setdefault(person, set()).add(block)
        if tokens:
            parent.children[start, tokens[0]] = block
        else:
            parent.states[start] = block
        if not parent.parent:
            self._roots[parent.name] = parent
        self.used += self._sizes.of(tokens)
        self._blocks[block] = None
        self.touch(block)
        return block

    def touch(self, block: Block) -> None:
        for each in block.path():
            self._blocks.move_to_end(each)

    def shrink(self) -> list[Block]:
        """Remove the least recently used blocks until the rest fit, and return them."""
        dropped = []
        while self.used > self.capacity:
            dropped += self.remove(next(iter(self._blocks)))
        return dropped

    def remove(self, block: Block) -> list[Block]:
        """Remove a block and all below it, and return them."""
        if block not in self._blocks:
            return []
        parent = block.parent
        assert parent
        if block.tokens:
            del parent.children[block.start, block.tokens[0]]
        else:
            del parent.states[block.start]
        if not (parent.parent or parent.children):
            del self._roots[parent.name]
        removed = [block]
        for each in removed:
            removed += [*each.children.values(), *each.states.values()]
            self.used -= self.size_of(each)
            del self._blocks[each]
            self.blocks_of[each.person].remove(each)
            if not self.blocks_of[each.person]:
                del self.blocks_of[each.person]
        return removed


def block_end(tokens: list[int], start: int) -> int:
    """Return the end of the block at `start`. An image is a block of its own, however large."""
    if tokens[start] < 0:
        others = (index for index in range(start, len(tokens)) if tokens[index] != tokens[start])
        return next(others, len(tokens))
    end = min(start + BLOCK_TOKENS, len(tokens))
    return next((index for index in range(start, end) if tokens[index] < 0), end)
