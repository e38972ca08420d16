"""Keeps the cells that have left a sliding window, so that its cache is like any other.

Even with `swa_full`, llama.cpp overwrites such a cell if only one sequence holds it, and leaves
it out of a saved state. Either would give wrong logits after a rewind, without an error.
"""

import struct
from collections.abc import Iterator
from itertools import pairwise

import llama_cpp

SEQUENCE_IDS = 256  # LLAMA_MAX_SEQ
_LENGTH = struct.Struct("<Q")


class SlidingWindow:
    """Each slot has a twin: a second sequence id that holds its cells, and never computes.

    Positions are taken in rounds of one window, since a cell stays visible until its round is
    over. That is also true of Llama 4's chunked attention.
    """

    def __init__(self, memory: llama_cpp.llama_memory_t, size: int) -> None:
        self._memory, self._size = memory, size

    def keep(self, slot: int) -> None:
        """Share a grown slot's cells with its twin, before llama.cpp next looks for free cells."""
        twin = _twin(slot)
        kept = max(llama_cpp.llama_memory_seq_pos_max(self._memory, twin), 0)
        following = llama_cpp.llama_memory_seq_pos_max(self._memory, slot) + 1
        if following // self._size > kept // self._size:
            self.cut(slot, kept)  # an image may have more cells at that position by now
            llama_cpp.llama_memory_seq_cp(self._memory, slot, twin, kept, -1)

    def cut(self, slot: int, position: int) -> None:
        llama_cpp.llama_memory_seq_rm(self._memory, _twin(slot), position, -1)

    def parts(self, first: int, last: int) -> Iterator[tuple[int, int]]:
        """Split these positions into ranges that llama.cpp saves whole."""
        rounds = range((first // self._size + 1) * self._size, last, self._size)
        return pairwise([first, *rounds, last])


def joined(parts: list[memoryview]) -> memoryview:
    """Join the parts, each prefixed with its length."""
    return memoryview(b"".join(each for part in parts for each in (_LENGTH.pack(len(part)), part)))


def separated(data: memoryview) -> Iterator[memoryview]:
    while len(data) > _LENGTH.size:
        end = _LENGTH.size + _LENGTH.unpack_from(data)[0]
        yield data[_LENGTH.size : end]
        data = data[end:]


def _twin(slot: int) -> int:
    """Return the twin's id. A unified pool takes any id, and reserves nothing past `n_seq_max`."""
    return SEQUENCE_IDS - 1 - slot
