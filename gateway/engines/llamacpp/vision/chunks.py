"""An image as mtmd lays it out: runs of cells, one for each tile, between marker tokens."""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from llama_cpp import mtmd_cpp as mtmd
from numpy.typing import NDArray

from gateway.chat.images import Size, bad_image
from gateway.engines.llamacpp import library


@dataclass(frozen=True)
class Chunk:
    """Either marker tokens or a run of image cells. `handle` is valid only within `tokenized`."""

    handle: Any
    markers: list[int]
    cells: int

    def positions(self, start: int) -> NDArray[np.int32]:
        """Return four positions a cell, in M-RoPE's order. Other models read only the first."""
        grid: Any = mtmd.mtmd_input_chunk_get_tokens_image(self.handle)
        each = (mtmd.mtmd_image_tokens_get_decoder_pos(grid, start, n) for n in range(self.cells))
        return np.array([(at.t, at.y, at.x, at.z) for at in each], np.int32)


@contextmanager
def tokenized(
    context: Any, size: Size, pixels: bytes | None = None, param: str = "messages"
) -> Iterator[list[Chunk]]:
    """Yield an image's chunks. Without `pixels`, they can be counted but not encoded."""
    with ExitStack() as stack:
        data: Any = ctypes.cast(ctypes.c_char_p(pixels), ctypes.POINTER(ctypes.c_uint8))
        bitmap: Any = mtmd.mtmd_bitmap_init(*size, data)
        stack.callback(mtmd.mtmd_bitmap_free, bitmap)
        chunks: Any = mtmd.mtmd_input_chunks_init()
        stack.callback(mtmd.mtmd_input_chunks_free, chunks)
        marker = mtmd.mtmd_default_marker()
        text: Any = ctypes.pointer(mtmd.mtmd_input_text(marker, len(marker), False, True))
        bitmaps: Any = (ctypes.c_void_p * 1)(bitmap)
        if mtmd.mtmd_tokenize(context, chunks, text, bitmaps, 1):
            raise bad_image(param, f"The image cannot be prepared: {library.take_errors()}")
        count = mtmd.mtmd_input_chunks_size(chunks)
        yield [_chunk(mtmd.mtmd_input_chunks_get(chunks, index)) for index in range(count)]


def _chunk(handle: Any) -> Chunk:
    count = mtmd.mtmd_input_chunk_get_n_tokens(handle)
    if mtmd.mtmd_input_chunk_get_type(handle) != mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
        return Chunk(handle, [], count)
    size: Any = ctypes.pointer(ctypes.c_size_t())
    ids: Any = mtmd.mtmd_input_chunk_get_tokens_text(handle, size)
    return Chunk(handle, ids[:count], 0)
