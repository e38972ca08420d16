"""Gives freed memory back to the system."""

import ctypes


def trim_heap() -> None:
    """glibc keeps what each thread has freed, so every thread would stay at its own peak."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # macOS has none
        malloc_trim(0)
