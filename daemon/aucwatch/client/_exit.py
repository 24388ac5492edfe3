"""Closes every busy outbox when its process ends."""

import atexit
import os
import sys
import time
from collections.abc import Callable

Close = Callable[[float], None]

_busy: dict[Close, tuple[int, float]] = {}
"""With the process that each belongs to, and how long it may take."""


def remember(close: Close, timeout: float) -> None:
    _busy[close] = os.getpid(), timeout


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
    for close, (pid, timeout) in _busy.copy().items():
        if pid == os.getpid():
            close(start + timeout - time.monotonic())
