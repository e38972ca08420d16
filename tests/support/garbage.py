import gc
from contextlib import contextmanager


@contextmanager
def no_garbage_collection():
    """Only reference counts free objects meanwhile, so a cycle shows as a leak."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
