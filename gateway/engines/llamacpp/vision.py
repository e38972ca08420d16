"""Images to embeddings, through llama.cpp's mtmd. Any thread may use it."""

import ctypes
import hashlib
import math
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import llama_cpp
import numpy as np
from cachetools import LRUCache
from llama_cpp import mtmd_cpp as mtmd
from numpy.typing import NDArray

from gateway.chat.images import bad_image, decode, scaled_size
from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.devices import Device, Kind
from gateway.engines.llamacpp.model import LlamaModel
from gateway.errors import GatewayError
from gateway.neutral.requests import Image

CACHE_BYTES = 512 * 2**20
PROBE_SIDE = 896  # a whole number of tokens, at 28 pixels a token and at 32


@dataclass(frozen=True, eq=False)
class EncodedImage:
    embeddings: NDArray[np.float32]
    columns: int
    positions: int
    tokens: list[int]


@dataclass(frozen=True)
class PendingImage:
    """An image whose place in a prompt is known, and whose costly part may be still to come."""

    image: Image
    key: int
    tokens: list[int]


class Vision:
    def __init__(
        self, path: Path, model: LlamaModel, device: Device, *, threads: int, max_tokens: int
    ) -> None:
        mtmd.mtmd_log_set(library.log_callback, ctypes.c_void_p())
        params = mtmd.mtmd_context_params_default()
        params.use_gpu = device.kind != Kind.CPU
        params.device = device.handle if params.use_gpu else None
        params.n_threads = threads
        params.print_timings = params.warmup = False
        params.image_max_tokens = max(max_tokens, 1024)  # images come already scaled
        handle = mtmd.mtmd_init_from_file(os.fsencode(path), model.handle, params)
        if not handle:
            raise GatewayError(f"llama.cpp cannot read the mmproj {path}: {library.take_errors()}")
        if not (mtmd.mtmd_support_vision(handle) and mtmd.mtmd_decode_use_mrope(handle)):
            raise GatewayError(
                f"{path} is not a Qwen-VL projector, the only kind that is supported"
            )
        self._handle = handle
        self._max_tokens = max_tokens
        self._encoding = threading.Lock()  # mtmd tokenizes on any thread, but encodes on one
        self._remembering = threading.Lock()
        self._width = llama_cpp.llama_model_n_embd_inp(model.handle)
        with self._tokenized(0, PROBE_SIDE, PROBE_SIDE, None) as (_, chunk):
            self._token_side = PROBE_SIDE // math.isqrt(mtmd.mtmd_input_chunk_get_n_tokens(chunk))
        self._recent: LRUCache[int, EncodedImage] = LRUCache(
            CACHE_BYTES, lambda e: e.embeddings.nbytes
        )
        self.encoded: WeakValueDictionary[int, EncodedImage] = WeakValueDictionary()
        """By the token that stands for their cells: the recent images, and those in use."""

    def measure(self, image: Image, namespace: str) -> PendingImage:
        """Its tokens, without decoding it, so that a prompt that cannot fit costs nothing."""
        origin = repr((namespace, image.low_detail)).encode()
        key = -1 - int.from_bytes(hashlib.sha256(origin + image.data).digest())
        width, height = scaled_size(image, self._token_side, self._max_tokens)
        with self._tokenized(key, width, height, None, image.param) as (tokens, _):
            return PendingImage(image, key, tokens)

    def encode(self, pending: PendingImage) -> EncodedImage:
        if not (result := self.encoded.get(pending.key)):
            picture = decode(pending.image, self._token_side, self._max_tokens)
            with self._encoding:
                # Another thread may have encoded it meanwhile, and its sequences need that one.
                result = self.encoded.get(pending.key) or self._encode(
                    pending.key, picture.width, picture.height, picture.tobytes()
                )
                self.encoded[pending.key] = result
        if result.tokens != pending.tokens:
            raise bad_image(pending.image.param, "Its size is not what its header says")
        if result.embeddings.nbytes <= CACHE_BYTES:
            with self._remembering:
                self._recent[pending.key] = result
        return result

    def prove(self, tokens: int) -> None:
        """Encode a blank image of so many tokens, so that its buffers are allocated now."""
        side = self._token_side * math.isqrt(tokens)
        self._encode(0, side, side, bytes(3 * side * side))

    def close(self) -> None:
        mtmd.mtmd_free(self._handle)

    def _encode(self, key: int, width: int, height: int, pixels: bytes) -> EncodedImage:
        with self._tokenized(key, width, height, pixels) as (tokens, chunk):
            if mtmd.mtmd_encode_chunk(self._handle, chunk):
                raise GatewayError(
                    f"An image failed to encode: {library.take_errors()}", status=500
                )
            cells = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
            output: Any = mtmd.mtmd_get_output_embd(self._handle)
            grid: Any = mtmd.mtmd_input_chunk_get_tokens_image(chunk)
            last = mtmd.mtmd_image_tokens_get_decoder_pos(grid, 0, cells - 1)
            embeddings = np.ctypeslib.as_array(output, (cells, self._width)).copy()
            return EncodedImage(
                embeddings, last.x + 1, mtmd.mtmd_input_chunk_get_n_pos(chunk), tokens
            )

    @contextmanager
    def _tokenized(
        self, key: int, width: int, height: int, pixels: bytes | None, param: str = "messages"
    ) -> Iterator[tuple[list[int], Any]]:
        """The image's tokens with their markers, and its chunk. With no pixels, only counts."""
        with ExitStack() as stack:
            data: Any = ctypes.cast(ctypes.c_char_p(pixels), ctypes.POINTER(ctypes.c_uint8))
            bitmap: Any = mtmd.mtmd_bitmap_init(width, height, data)
            stack.callback(mtmd.mtmd_bitmap_free, bitmap)
            chunks: Any = mtmd.mtmd_input_chunks_init()
            stack.callback(mtmd.mtmd_input_chunks_free, chunks)
            marker = mtmd.mtmd_default_marker()
            text: Any = ctypes.pointer(mtmd.mtmd_input_text(marker, len(marker), False, True))
            bitmaps: Any = (ctypes.c_void_p * 1)(bitmap)
            if mtmd.mtmd_tokenize(self._handle, chunks, text, bitmaps, 1):
                raise bad_image(param, f"The image cannot be prepared: {library.take_errors()}")
            tokens: list[int] = []
            for index in range(mtmd.mtmd_input_chunks_size(chunks)):
                chunk: Any = mtmd.mtmd_input_chunks_get(chunks, index)
                count = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
                if mtmd.mtmd_input_chunk_get_type(chunk) == mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
                    size: Any = ctypes.pointer(ctypes.c_size_t())
                    ids: Any = mtmd.mtmd_input_chunk_get_tokens_text(chunk, size)
                    tokens += ids[:count]
                else:
                    image_chunk = chunk
                    tokens += [key] * count
            yield tokens, image_chunk
