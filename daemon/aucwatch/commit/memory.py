"""Keep resident memory near what is in use. glibc gives each thread a heap, and keeps what is freed inside one."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_one_heap() -> None:
    """Call before threads start. They take turns anyway, so each can use what another has freed."""
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)
        # Each request's buffers would otherwise be returned to the system and faulted in again for the next.
        _glibc.mallopt(_M_MMAP_THRESHOLD, 4 * 2**20)
        _glibc.mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)


def give_back_memory() -> None:
    if _glibc:
        _glibc.malloc_trim(0)


@contextmanager
def no_collections() -> Iterator[None]:
    """For work that makes many objects and frees them all. Looking through them for cycles would stop every thread."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
