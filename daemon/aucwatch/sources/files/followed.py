"""What is known of a followed file in this run alone, and the files that are held open."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from aucwatch.decode import RawBatch
from aucwatch.sources.files.content import Content, Stamp
from aucwatch.sources.files.positions import Inode

SETTLE = 5.0
"""A file that has not changed for this many seconds is taken to be complete."""
OPEN_FILES = 64


@dataclass(slots=True, eq=False)
class Followed:
    path: str
    inode: Inode
    key: str = ""
    """That of its position. Empty until it has one."""
    stamp: Stamp | None = None
    changed_at: float = -math.inf
    due_at: float = -math.inf
    """When to read it next, unless it changes first."""
    found_at: float = -math.inf
    clear_at: float = -math.inf
    """For a new file, the time of the last scan that did not find it."""
    unnamed: bool = False
    """It has been deleted or moved away, and is reached only through its open descriptor."""
    replaced: bool = False
    """It no longer holds what was read from it."""
    failure: OSError | None = None
    """Why it could not be opened to find its position."""
    verified: Stamp | None = None
    """The stamp under which all that was read is known to be still in the file."""
    verify_at: float = -math.inf
    overdue_since: float | None = None
    """While it is being read after it had been passed over: when it should have been."""
    parquet_rows: Iterator[RawBatch] | None = None

    def note(self, stamp: Stamp, now: float) -> bool:
        """Whether the file has changed."""
        if stamp == self.stamp:
            return False
        self.changed_at = now if self.stamp else min(now, stamp.changed_ns / 1e9)
        self.stamp, self.due_at, self.parquet_rows = stamp, -math.inf, None
        return True

    def settled(self, now: float) -> bool:
        return now >= self.changed_at + SETTLE


class OpenFiles:
    """The files used last stay open, so that they can be read to their end wherever they go."""

    def __init__(self) -> None:
        self.contents: dict[Followed, Content] = {}

    def get(self, file: Followed) -> Content:
        content = self.contents.pop(file, None) or Content(file.path, file.inode)
        if len(self.contents) >= OPEN_FILES and (oldest := next((f for f in self.contents if not f.unnamed), None)):
            self.shut(oldest)
        self.contents[file] = content
        return content

    def shut(self, file: Followed) -> None:
        file.parquet_rows = None
        if content := self.contents.pop(file, None):
            content.close()

    def spare(self) -> None:
        """Close all that can be opened again."""
        for file in [file for file in self.contents if not file.unnamed]:
            self.shut(file)

    def close(self) -> None:
        for file in list(self.contents):
            self.shut(file)
