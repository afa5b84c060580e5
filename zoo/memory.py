"""Giving memory back to the system."""

import ctypes
import gc
import sys
from contextlib import suppress


def release_memory() -> None:
    """A network leaves reference cycles, and glibc keeps what is freed until it is asked for it."""
    gc.collect()
    if sys.platform == "linux":
        with suppress(AttributeError):  # Other C libraries have no such function.
            ctypes.CDLL(None).malloc_trim(0)
