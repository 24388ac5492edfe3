"""The files that a glob matches now, and where one may have gone when it no longer does.

The standard `glob` will not do: it takes a folder that cannot be read for an empty one.
"""

# Paths stay plain text here: making a Path of each would cost more than the system calls.
# ruff: noqa: PTH112, PTH116, PTH118

import errno
import glob
import os
import stat
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from aucwatch.sources.files.content import Stamp, inode_of, is_shortage
from aucwatch.sources.files.positions import Inode

_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class Seen(NamedTuple):
    path: str
    inode: Inode
    stamp: Stamp


class GlobMatches:
    def __init__(self, pattern: str) -> None:
        """Raises `OSError` if the folder before the first wildcard cannot be read, or the system is short of means."""
        self.failures: dict[str, OSError] = {}
        """The folders and files further down that cannot be looked at."""
        parts = list(filter(None, pattern.split("/")))
        paths = list(self._expand("/", parts, True))
        if len(paths) == 1 and glob.escape(paths[0]) == "/".join(["", *parts]) and os.path.isdir(paths[0]):
            paths = list(self._expand(paths[0], ["*"], True))
        self.matches = self._by_inode(sorted(paths, reverse=True), self.failures)
        """By inode, so that links to one file are one file."""
        self._paths = set(paths)
        self._others: dict[str, dict[Inode, Seen]] = {}

    def hides(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{failed}/") for failed in self.failures)

    def find(self, inode: Inode, last_path: str) -> Seen | None:
        """A file that the glob matches, or one in its old folder under a name that the glob does not."""
        return self.matches.get(inode) or self._beside(last_path).get(inode)

    def named_after(self, path: str) -> list[Seen]:
        """Files outside the glob with names such as rotation gives: `app.log.1`, `app.log-20260302.gz`."""
        return [seen for seen in self._beside(path).values() if seen.path.startswith(path)]

    def _expand(self, folder: str, parts: list[str], top: bool) -> Iterator[str]:
        if not parts:
            yield folder
            return
        part, *rest = parts
        if not glob.has_magic(part):
            yield from self._expand(os.path.join(folder, part), rest, top)
            return
        if part == "**":
            yield from self._expand(folder, rest or ["*"], top)
        for entry in _entries(folder, None if top else self.failures):
            if (part[0] == "." or entry.name[0] != ".") and fnmatchcase(entry.name, part):
                if not rest and part != "**":
                    yield entry.path
                elif os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                    yield from self._expand(entry.path, parts if part == "**" else rest, False)

    def _beside(self, path: str) -> dict[Inode, Seen]:
        folder = path.rpartition("/")[0] + "/"
        if folder not in self._others:
            # Hidden names are left out: NFS gives one to a deleted file for as long as we have it open.
            paths = {entry.path for entry in _entries(folder, {}) if entry.name[0] != "."} - self._paths
            self._others[folder] = self._by_inode(paths, {})
        return self._others[folder]

    @staticmethod
    def _by_inode(paths: Iterable[str], failures: dict[str, OSError]) -> dict[Inode, Seen]:
        return {seen.inode: seen for path in paths if (seen := _see(path, failures))}


def _entries(folder: str, failures: dict[str, OSError] | None) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError as error:
        _note(folder, error, failures)
        return []


def _see(path: str, failures: dict[str, OSError]) -> Seen | None:
    try:
        status = os.stat(path)
    except OSError as error:
        _note(path, error, failures)
        return None
    return Seen(path, inode_of(status), Stamp.of(status)) if stat.S_ISREG(status.st_mode) else None


def _note(path: str, error: OSError, failures: dict[str, OSError] | None) -> None:
    if error.errno not in _ABSENT:
        if failures is None or is_shortage(error):
            raise error
        failures[path] = error
