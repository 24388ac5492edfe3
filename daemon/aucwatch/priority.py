"""Work on many streams gives way to writes, and a recompute to scrapes too.

Python's lock has no priorities. Worse, a loop of small numpy calls lets go of it and takes it back too quickly for a
waiting thread to wake, and so can keep it for the whole loop.
"""

import math
import threading
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

T = TypeVar("T")

MANY = 200
"""Streams, or other items of work."""
_ITEMS_IN_A_TURN = 16
_TURNS_AFTER_A_SCRAPE = 300
"""So a recompute gets on, however closely scrapes follow each other."""
_WAKING_SECONDS, _LONGEST_WAIT = 0.00005, 0.05

_never = threading.Event()


class _Write(threading.Event):
    """It is set once the write is done."""

    def __init__(self) -> None:
        super().__init__()
        self.thread = threading.get_ident()


_latest: _Write | None = None
"""Like Python's lock, it is one for the whole process."""


@contextmanager
def going_first() -> Iterator[None]:
    global _latest
    write = _latest = _Write()
    try:
        yield
    finally:
        write.set()


class _Thread(threading.local):
    free_turns = math.inf
    """Those in which it need not wait for a scrape."""


_this, _scraping = _Thread(), threading.Lock()


def run_in_background() -> None:
    _this.free_turns = 0


def ahead_of_background() -> AbstractContextManager[bool]:
    return _scraping


def give_way() -> None:
    """Let other threads run, and wait for a write that is under way."""
    _this.free_turns -= 1
    if _this.free_turns < 0 and _scraping.locked():
        with _scraping:
            _this.free_turns = _TURNS_AFTER_A_SCRAPE
    if _latest and _latest.thread != threading.get_ident():
        _never.wait(_WAKING_SECONDS)
        # One that takes longer may itself be waiting for this thread, so nobody waits for it again.
        if not (write := _latest).wait(_LONGEST_WAIT):
            write.set()


def giving_way(items: Collection[T]) -> Iterator[T]:
    """Only if they are many. A few are soon done, or are large batches that need little of the lock."""
    for number, item in enumerate(items, 1):
        yield item
        if not number % _ITEMS_IN_A_TURN and len(items) > MANY:
            give_way()
