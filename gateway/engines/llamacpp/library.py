"""Starts llama.cpp, and keeps the errors that it only logs."""

import ctypes
import logging
from collections import deque
from functools import cache

import llama_cpp

GGML_LOG_LEVEL_ERROR = 4  # from ggml.h; the bindings' own table is out of date

logger = logging.getLogger(__name__)
_errors: deque[str] = deque(maxlen=8)


def _log(level: int, text: bytes, _user_data: ctypes.c_void_p) -> None:
    line = text.decode(errors="replace").strip()
    logger.debug("%s", line)
    if level == GGML_LOG_LEVEL_ERROR:
        _errors.append(line)


_log_callback = llama_cpp.llama_log_callback(_log)


@cache
def start() -> None:
    llama_cpp.llama_log_set(_log_callback, ctypes.c_void_p())
    llama_cpp.llama_backend_init()


def take_errors() -> str:
    """What llama.cpp has logged as errors since the last call. The first is the cause."""
    errors = "; ".join(_errors)
    _errors.clear()
    return errors or "llama.cpp gave no reason"
