"""The `aucwatch` command, reading the time from the file `clock` beside its config."""

import mmap
import sys
import time
from pathlib import Path


def shared_clock(folder):
    with (folder / "clock").open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("d")


if __name__ == "__main__":
    clock = shared_clock(Path(sys.argv[-1]).parent)
    time.time = lambda: clock[0]

    from aucwatch.cli import main

    main()
