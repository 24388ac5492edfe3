"""The `aucwatch` command, reading the time from the file `clock` beside its config."""

import mmap
import os
import sys
import time
from importlib import import_module
from pathlib import Path


def shared_clock(folder):
    with (folder / "clock").open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("d")


def _forward_with_this_clock(program, arguments, environment, execve=os.execve):
    """A forwarder starts a new interpreter, which must read the same clock."""
    execve(program, [program, "-m", "tests.strain.clocked", arguments[-1], sys.argv[-1]], environment)


if __name__ == "__main__":
    clock = shared_clock(Path(sys.argv[-1]).parent)
    time.time, os.execve = lambda: clock[0], _forward_with_this_clock
    if sys.argv[1].startswith("{"):
        import_module("aucwatch.forward.__main__")
    else:
        import_module("aucwatch.commands").main()
