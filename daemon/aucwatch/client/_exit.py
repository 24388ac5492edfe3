"""Closes every busy outbox when its process ends."""

import atexit
import os
import sys
import time
from collections.abc import Callable

Close = Callable[[None, float], None]

_busy: dict[Close, int] = {}
"""With the process that each belongs to."""


def remember(close: Close) -> None:
    _busy[close] = os.getpid()


def forget(close: Close) -> None:
    _busy.pop(close, None)


def hook_worker() -> None:
    """A child of `multiprocessing` may leave through `os._exit`, which skips `atexit`."""
    finalize = getattr(sys.modules.get("multiprocessing.util"), "Finalize", None)
    if finalize and sys.modules["multiprocessing"].parent_process():
        finalize(None, _close_all, exitpriority=-100)


@atexit.register
def _close_all() -> None:
    """The waits run side by side, so several clients take no longer than one."""
    start = time.monotonic()
    for close, pid in _busy.copy().items():
        if pid == os.getpid():
            close(None, start)
