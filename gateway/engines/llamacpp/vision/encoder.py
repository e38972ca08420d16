"""Images to embeddings, through llama.cpp's mtmd. Any thread may use it."""

import ctypes
import hashlib
import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import llama_cpp
import numpy as np
from cachetools import LRUCache
from llama_cpp import mtmd_cpp as mtmd
from numpy.typing import NDArray

from gateway.chat.images import Size, bad_image, decode, upright_size
from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.devices import Device, Kind
from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.vision.chunks import Chunk, tokenized
from gateway.engines.llamacpp.vision.image_size import (
    MOST_SIDE,
    by_trial,
    in_whole_tiles,
    in_whole_tokens,
)
from gateway.engines.llamacpp.vision.projector import QWEN, Projector
from gateway.errors import GatewayError
from gateway.fairness.executor import check_cancelled
from gateway.neutral.requests import Image

CACHE_BYTES = 512 * 2**20
LOW_DETAIL_TOKENS = 64
PROBE_SIDE = 896  # a whole number of tokens, at 28 pixels a token and at 32
QUICK_CELLS = 16
SPECIAL = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED


@dataclass(frozen=True, eq=False)
class EncodedImage:
    """One run of cells: a whole image, or one of its tiles."""

    embeddings: NDArray[np.float32]
    offsets: NDArray[np.int32]
    """Each cell's four positions, in a run that starts at 0."""
    moves: NDArray[np.int32]
    """1 where an offset is relative to the run's start, and 0 where it is absolute."""
    positions: int
    is_causal: bool


@dataclass(frozen=True)
class PendingImage:
    """An image whose place in a prompt is known, and whose costly part may be still to come."""

    image: Image
    size: Size
    keys: list[int]
    """The token that stands for each run's cells."""
    tokens: list[int]


class Vision:
    def __init__(
        self, projector: Projector, model: LlamaModel, device: Device, threads: int
    ) -> None:
        self._projector = projector
        mtmd.mtmd_log_set(library.log_callback, ctypes.c_void_p())
        params = mtmd.mtmd_context_params_default()
        params.use_gpu = device.kind != Kind.CPU
        params.device = device.handle if params.use_gpu else None
        params.n_threads = threads
        params.print_timings = params.warmup = False
        if projector.kind in QWEN:
            params.image_max_tokens = max(projector.max_tokens, 1024)  # images come already scaled
        if projector.is_idefics:
            overview = projector.tile_tokens  # mtmd does not count it
            params.image_max_tokens = max(projector.max_tokens - overview, overview)
        handle = mtmd.mtmd_init_from_file(os.fsencode(projector.path), model.handle, params)
        if not handle:
            cause = library.take_errors()
            raise GatewayError(f"llama.cpp cannot read the mmproj {projector.path}: {cause}")
        self._handle = handle
        try:
            self._check(model)
        except GatewayError:
            self.close()
            raise
        self._encoding = threading.Lock()  # mtmd tokenizes on any thread, but encodes on one
        self._remembering = threading.Lock()
        self._width = llama_cpp.llama_model_n_embd_inp(model.handle)
        self._recent: LRUCache[int, EncodedImage] = LRUCache(
            CACHE_BYTES, lambda e: e.embeddings.nbytes
        )
        self.encoded: WeakValueDictionary[int, EncodedImage] = WeakValueDictionary()
        """By the token that stands for their cells: the recent images, and those in use."""

    def measure(self, image: Image, namespace: str) -> PendingImage:
        """Lay out an image's tokens without decoding it, so an oversized prompt costs nothing."""
        origin = repr((namespace, image.low_detail)).encode()
        first_key = -1 - int.from_bytes(hashlib.sha256(origin + image.data).digest())
        size = self._scaled(upright_size(image), self._most_tokens(image))
        keys: list[int] = []
        tokens: list[int] = []
        with self._chunks(image, size) as chunks:
            for chunk in chunks:
                if chunk.cells > self._projector.batch_tokens and not self._is_causal(chunk):
                    raise bad_image(image.param, "It takes more tokens than a batch holds")
                if chunk.cells:
                    keys.append(first_key - len(keys))
                tokens += chunk.markers + keys[-1:] * chunk.cells
        return PendingImage(image, size, keys, tokens)

    def encode(self, pending: PendingImage) -> list[EncodedImage]:
        runs = [run for key in pending.keys if (run := self.encoded.get(key))]
        if len(runs) < len(pending.keys):
            picture = decode(pending.image, pending.size, lanczos=self._projector.is_idefics)
            with self._chunks(pending.image, pending.size, picture.tobytes()) as chunks:
                tiles = zip(pending.keys, (chunk for chunk in chunks if chunk.cells), strict=True)
                runs = [self._encode_once(key, chunk) for key, chunk in tiles]
        with self._remembering:
            for key, run in zip(pending.keys, runs, strict=True):
                if run.embeddings.nbytes <= CACHE_BYTES:
                    self._recent[key] = run
        return runs

    def prove(self, *, offloaded: bool) -> None:
        """Encode a blank image. A device then allocates the largest one's buffers now.

        A CPU gets the smallest image, or none if even that is a whole tile, which takes long.
        """
        size = self._scaled((MOST_SIDE, MOST_SIDE), self._projector.max_tokens if offloaded else 4)
        with tokenized(self._handle, size, bytes(3 * math.prod(size))) as chunks:
            largest = max(chunks, key=lambda chunk: chunk.cells)
            if offloaded or largest.cells <= QUICK_CELLS:
                self._encode(largest)

    def close(self) -> None:
        mtmd.mtmd_free(self._handle)

    def _check(self, model: LlamaModel) -> None:
        """Refuse a projector whose markers the model lacks, which mtmd itself would accept."""
        if not mtmd.mtmd_support_vision(self._handle):
            raise GatewayError(f"the mmproj {self._projector.path} is not a vision projector")
        with tokenized(self._handle, (PROBE_SIDE, PROBE_SIDE)) as chunks:
            markers = {token for chunk in chunks for token in chunk.markers}
        is_known = llama_cpp.LLAMA_TOKEN_NULL not in markers
        if is_known and len(markers) > 2:  # fewer may be a line break, which some have for a marker
            attributes = (llama_cpp.llama_vocab_get_attr(model.vocab, each) for each in markers)
            is_known = any(bits & SPECIAL for bits in attributes)
        if not is_known:
            raise self._projector.unsuited("the model has no tokens for its image markers")

    def _most_tokens(self, image: Image) -> int:
        most = self._projector.max_tokens
        return min(LOW_DETAIL_TOKENS, most // 2) if image.low_detail else most

    def _scaled(self, size: Size, most_tokens: int) -> Size:
        projector = self._projector
        if projector.kind in QWEN:
            token_side = PROBE_SIDE // math.isqrt(self._count((PROBE_SIDE, PROBE_SIDE)))
            return in_whole_tokens(size, most_tokens, token_side=token_side)
        tile_side, longest_side = map(projector.setting, ["image_size", "preproc_image_size"])
        if projector.is_idefics and most_tokens < 2 * projector.tile_tokens:
            return tile_side, tile_side  # there is room only for the overview
        if projector.is_idefics and longest_side:
            return in_whole_tiles(size, tile_side=tile_side, longest_side=longest_side)
        return by_trial(size, most_tokens, count=self._count)

    def _count(self, size: Size) -> int:
        with tokenized(self._handle, size) as chunks:
            return sum(chunk.cells for chunk in chunks)

    @contextmanager
    def _chunks(
        self, image: Image, size: Size, pixels: bytes | None = None
    ) -> Iterator[list[Chunk]]:
        with tokenized(self._handle, size, pixels, image.param) as chunks:
            too_many = sum(chunk.cells for chunk in chunks) > self._most_tokens(image)
            if too_many and self._projector.is_idefics:
                # Only the overview and its own two markers, as with transformers' splitting off.
                before, overview, after = chunks[-3:]
                yield [Chunk(None, before.markers[-2:], 0), overview, after]
            else:
                yield chunks

    def _is_causal(self, chunk: Chunk) -> bool:
        return not mtmd.mtmd_decode_use_non_causal(self._handle, chunk.handle)

    def _encode_once(self, key: int, chunk: Chunk) -> EncodedImage:
        with self._encoding:
            check_cancelled()
            # Another thread may have encoded it meanwhile, and its sequences need that one.
            run = self.encoded[key] = self.encoded.get(key) or self._encode(chunk)
        return run

    def _encode(self, chunk: Chunk) -> EncodedImage:
        if mtmd.mtmd_encode_chunk(self._handle, chunk.handle):
            raise GatewayError(f"An image failed to encode: {library.take_errors()}", status=500)
        output: Any = mtmd.mtmd_get_output_embd(self._handle)
        offsets = chunk.positions(start=0)
        return EncodedImage(
            np.ctypeslib.as_array(output, (chunk.cells, self._width)).copy(),
            offsets,
            moves=chunk.positions(start=1) - offsets,
            positions=mtmd.mtmd_input_chunk_get_n_pos(chunk.handle),
            is_causal=self._is_causal(chunk),
        )
