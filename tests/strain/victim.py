"""A daemon or a forwarder that starts in milliseconds, and can be killed in the middle of a chosen kind of work.

A parent imports the package once, and forks for each start. It never opens the state, so a child knows only what is on
disk. The child differs from `aucwatch run` in three ways: its pauses are shorter, it reads the time from a file if the
folder above its own has one, and a forwarder goes on in the same interpreter where it would start a smaller one.
"""

import ctypes
import functools
import mmap
import os
import pkgutil
import runpy
import select
import signal
import struct
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

from tests.strain.clocked import shared_clock

WORK = {
    "daemon": {
        "recovery": "aucwatch.commit.store:Store.open",
        "a write": "aucwatch.commit.recorder:Recorder.record",
        "a checkpoint": "aucwatch.commit.store:Store._write",
        "waits ending": "aucwatch.monitor.engine:Engine._tick",
        "a save of rows": "aucwatch.commit.checkpoint:HistoryChanges.sync",
        "an eviction": "aucwatch.history.history:History.evict",
        "a reload": "aucwatch.monitor.engine:Engine._configure",
        "a recompute": "aucwatch.monitor.recompute:Recompute.run",
        "a swap": "aucwatch.monitor.engine:Engine.swap",
        "a forwarded batch": "aucwatch.web.forwarded:Forwarded._apply",
    },
    "forwarder": {
        "recovery": "aucwatch.forward.spool:Spool.__init__",
        "a write": "aucwatch.forward.spool:Spool.append",
        "a delivery": "aucwatch.forward.relay:Relay._send_batch",
        "a removal": "aucwatch.forward.spool:Spool.remove",
    },
}
PAUSES = {
    "aucwatch.commit.writer:_TICK_SECONDS": 0.03,
    "aucwatch.forward.relay:LINGER_SECONDS": 0.02,
    "aucwatch.forward.relay:IDLE_SECONDS": 0.1,
    "aucwatch.client._post:LONGEST_PAUSE": 0.1,
    "aucwatch.client._post:LONGEST_RETRY_AFTER": 0.1,
}
AIM, UNDER_WAY, SECONDS = range(3)
"""For each kind of work: how far into it to kill, as a share of its usual time; whether it runs; and that time."""


def shared_marks(folder, role):
    with (folder / "marks").open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("d", (len(WORK[role]), 3))


class Victim:
    """The side that starts and kills."""

    def __init__(self, role, folder, arguments):
        self.role, self.folder, self._arguments = role, folder, arguments
        (folder / "marks").write_bytes(struct.pack("3d", 0, 0, 0.002) * len(WORK[role]))
        self._marks, self._parent, self.alive = shared_marks(folder, role), None, False

    def start(self, new_parent=False):
        """A new parent has another seed for Python's hashes, and other addresses."""
        if new_parent or not self._parent:
            self.close()
            command = [sys.executable, "-m", __name__, self.role, self.folder, *self._arguments]
            with (self.folder / "daemon.log").open("a") as log:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "bufsize": 0}
                self._parent = subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes)
        self._parent.stdin.write(b"\n")
        self._pid, self.alive = int(self._parent.stdout.readline()), True

    def aim(self, work, share):
        self._marks[list(WORK[self.role]).index(work), AIM] = share

    def fileno(self):
        """Readable once the child has died."""
        return self._parent.stdout.fileno()

    def kill(self):
        """Returns the kinds of work that were under way."""
        os.kill(self._pid, signal.SIGKILL)
        status, self.alive = int(self._parent.stdout.readline()), False
        assert status == signal.SIGKILL, f"the {self.role} ended by itself, with {status}"
        under_way = [work for row, work in enumerate(WORK[self.role]) if self._marks[row, UNDER_WAY]]
        for row in range(len(WORK[self.role])):
            self._marks[row, AIM] = self._marks[row, UNDER_WAY] = 0.0
        return under_way

    def close(self):
        if self.alive:
            os.kill(self._pid, signal.SIGKILL)
        if self._parent:
            self._parent.communicate()
        self._parent, self.alive = None, False


def _kill_self_in(seconds):
    """The kernel's timer sends the signal, so it need not wait for the interpreter's lock or for a sync."""
    libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
    event = struct.pack("Pii48x", 0, signal.SIGKILL, 0)
    assert libc.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(timer)) == 0
    assert libc.timer_settime(timer, 0, struct.pack("4l", 0, 0, *divmod(int(seconds * 1e9) + 1, 10**9)), None) == 0


def _mark(name, marks, row):
    owner, _, method = name.rpartition(".")
    work = pkgutil.resolve_name(name)

    @functools.wraps(work)
    def marked(*arguments, **options):
        marks[row, UNDER_WAY], began = 1.0, time.monotonic()
        if marks[row, AIM]:
            _kill_self_in(marks[row, AIM] * marks[row, SECONDS])
        try:
            return work(*arguments, **options)
        finally:
            marks[row, UNDER_WAY] = 0.0
            marks[row, SECONDS] += (time.monotonic() - began - marks[row, SECONDS]) / 4

    setattr(pkgutil.resolve_name(owner), method, marked)


def _forward_here(_, arguments, __):
    sys.argv[1:] = arguments[-1:]
    runpy.run_module("aucwatch.forward", run_name="__main__")


def _fork_for_each_line(role, folder, *arguments):
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if (Path(folder).parent / "clock").exists():
        clock = shared_clock(Path(folder).parent)
        time.time = lambda: clock[0]
    marks, os.execve, sys.argv[1:] = shared_marks(Path(folder), role), _forward_here, arguments
    slow = "aucwatch.web.serve" if role == "daemon" else "aucwatch.forward.server"
    for module in ["aucwatch.commands.app", "aucwatch.config.load", slow]:
        import_module(module)
    for row, name in enumerate(WORK[role].values()):
        _mark(name, marks, row)
    for name, seconds in PAUSES.items():
        module, _, constant = name.partition(":")
        if module in sys.modules:
            setattr(sys.modules[module], constant, min(seconds, pkgutil.resolve_name(name)))

    while os.read(0, 1):
        if not (pid := os.fork()):
            os.dup2(2, 1)
            import_module("aucwatch.commands").main()
            return
        print(pid, flush=True)
        # It is reaped only at the next line, so until then its id cannot be another process's.
        print(os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT).si_status, flush=True)
        select.select([0], [], [])
        os.waitpid(pid, 0)


if __name__ == "__main__":
    _fork_for_each_line(*sys.argv[1:])
