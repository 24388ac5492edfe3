"""The files that a glob matches now, and where one may have gone when it no longer does."""

# Paths stay plain text here: making a Path of each would cost more than the system calls.
# ruff: noqa: PTH112, PTH116, PTH207

import glob
import os
import stat
from typing import NamedTuple

from aucwatch.sources.files.content import Stamp, inode_of
from aucwatch.sources.files.positions import Inode


class Seen(NamedTuple):
    path: str
    inode: Inode
    stamp: Stamp


class GlobMatches:
    def __init__(self, pattern: str) -> None:
        paths = glob.glob(pattern, recursive=True)
        if len(paths) == 1 and glob.escape(paths[0]) == pattern and os.path.isdir(paths[0]):
            paths = glob.glob(f"{pattern}/*")
        self.matches = {seen.inode: seen for seen in map(_see, sorted(paths, reverse=True)) if seen}
        """By inode, so that links to one file are one file."""
        self._paths = set(paths)
        self._others: dict[str, dict[Inode, Seen]] = {}

    def find(self, inode: Inode, last_path: str) -> Seen | None:
        """A file that the glob matches, or one in its old folder under a name that the glob does not."""
        return self.matches.get(inode) or self._beside(last_path).get(inode)

    def named_after(self, path: str) -> list[Seen]:
        """Files outside the glob with names such as rotation gives: `app.log.1`, `app.log-20260302.gz`."""
        return [seen for seen in self._beside(path).values() if seen.path.startswith(path)]

    def _beside(self, path: str) -> dict[Inode, Seen]:
        folder = path.rpartition("/")[0] + "/"
        if folder not in self._others:
            # Hidden names are left out: NFS gives one to a deleted file for as long as we have it open.
            paths = set(glob.glob(f"{glob.escape(folder)}*")) - self._paths
            self._others[folder] = {seen.inode: seen for seen in map(_see, paths) if seen}
        return self._others[folder]


def _see(path: str) -> Seen | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Seen(path, inode_of(status), Stamp.of(status)) if stat.S_ISREG(status.st_mode) else None
