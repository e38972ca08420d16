"""Starts llama.cpp, runs its batches, and keeps the errors that it only logs."""

import ctypes
import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import llama_cpp

GGML_LOG_LEVEL_ERROR = 4  # from ggml.h; the bindings' own table is out of date

# These include ggml's. The bindings' own handle on ggml ignores LLAMA_CPP_LIB_PATH.
symbols: ctypes.CDLL = llama_cpp.llama_cpp._lib

logger = logging.getLogger(__name__)
_errors: deque[str] = deque(maxlen=8)
_listeners: list[Callable[[str], None]] = []


def _log(level: int, text: bytes, _user_data: ctypes.c_void_p) -> None:
    line = text.decode(errors="replace").strip()
    logger.debug("%s", line)
    if level == GGML_LOG_LEVEL_ERROR:
        _errors.append(line)
    for listener in _listeners:
        listener(line)


log_callback = llama_cpp.llama_log_callback(_log)


@cache
def start() -> None:
    llama_cpp.llama_log_set(log_callback, ctypes.c_void_p())
    llama_cpp.llama_backend_init()


@contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    """Pass each line of llama.cpp's log to the listener, for facts that its API does not give."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def call(name: str, result: Any, *arguments: Any) -> Any:
    """Call a ggml function that the bindings leave out."""
    function = getattr(symbols, name)
    function.restype = result
    return function(*arguments)


def take_errors() -> str:
    """Return the errors that llama.cpp has logged since the last call. The first is the cause."""
    errors = "; ".join(_errors)
    _errors.clear()
    return errors or "llama.cpp gave no reason"


def add_token(batch: llama_cpp.llama_batch_ext_p, slot: int, token: int, position: int) -> int:
    """Add a token to the batch, and return its index or a negative error code."""
    index: int = llama_cpp.llama_batch_ext_add_token(batch, slot, token)
    llama_cpp.llama_batch_ext_set_pos(batch, index, ctypes.byref(llama_cpp.llama_pos(position)))
    return index


def process(context: llama_cpp.llama_context_p, batch: llama_cpp.llama_batch_ext_p) -> None:
    if status := llama_cpp.llama_process(context, llama_cpp.LLAMA_PROCESS_TYPE_DECODE, batch):
        raise RuntimeError(f"llama.cpp failed to decode ({status}): {take_errors()}")
