"""Which file on disk each position belongs to.

1. A file keeps its position while it has the same inode and still holds what was read, whatever its name.
2. Otherwise the position is free, and goes to a file that does hold what was read: a copy, a gzip, a longer version,
   or the same file on another machine. One with the same name comes first.
   So does a position that was stored under another `path`, if its file lay in the same folder.
3. Any other file starts at its beginning. If it begins like a known one it waits a little first, since it may be a
   copy whose original is about to be truncated or deleted.
"""

import math
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from msgspec.structs import replace

from aucwatch.config.model import DAY, MINUTE
from aucwatch.sources.files.content import Content, Stamp, is_shortage
from aucwatch.sources.files.followed import Followed, OpenFiles
from aucwatch.sources.files.listing import GlobMatches
from aucwatch.sources.files.positions import FilePosition, FilePositions, Inode, digest

LONGEST_COPY = 5 * MINUTE
LAST_WRITES = MINUTE
"""How long a file that has lost its name stays open for a writer that has not noticed."""
REMEMBER = 7 * DAY
"""How long the position of a vanished file is kept, in case it comes back or its gzip turns up."""


class Tracker:
    def __init__(self, pattern: str, positions: FilePositions, former: FilePositions) -> None:
        self._pattern, self._pattern_digest = pattern, digest(os.fsencode(pattern))
        self._positions, self._former = positions, former
        self._lost: list[Followed] = []
        self.failures: dict[str, OSError] = {}
        self.open = OpenFiles()
        self.files: dict[str, Followed] = {}
        self.waiting: dict[Inode, Followed] = {}
        """New files that have no position yet."""
        self.scanned_at = -math.inf
        self.matched = 0
        for key, position in positions.by_key.items():
            if position.gone_since is None:
                file = self.files[key] = Followed(os.fsdecode(position.path), position.inode, key)
                # After a copy of the whole folder the original may still be there, but it is no longer ours.
                file.replaced = position.pattern != self._pattern_digest
                if position.finished:
                    file.stamp, file.due_at = Stamp(*position.finished), math.inf

    def glance(self, now: float) -> list[Followed]:
        """Look at the open files alone, and return them."""
        for file, content in self.open.contents.items():
            with suppress(OSError):
                file.note(Stamp.of(content.refresh()), now)
        return list(self.open.contents)

    def scan(self, now: float) -> list[Followed]:
        """Look at everything, and return the files that have a position. Raises `OSError` if it cannot."""
        listing = GlobMatches(self._pattern)
        lost = [file for file in list(self.files.values()) if not self._find_again(file, listing, now)]
        for file in lost:
            self._release(file, now)
        self._lost += lost  # Kept until they have been sought, in case this scan breaks off.
        self._admit(listing, now)
        self._seek_rotated([file for file in self._lost if file.key not in self.files], listing, now)
        self._lost, self.failures = [], listing.failures
        for key, position in list(self._positions.by_key.items()):
            if position.gone_since is not None and (now > position.gone_since + REMEMBER or not position.events):
                self._positions.delete(key)
        self.scanned_at, self.matched = now, len(listing.matches)
        return list(self.files.values())

    def _find_again(self, file: Followed, listing: GlobMatches, now: float) -> bool:
        position = self._positions.by_key[file.key]
        seen = listing.find(file.inode, file.path)
        if not (seen or file.replaced) and listing.hides(file.path):
            return True
        if file.replaced or not (seen or file in self.open.contents):
            return False
        file.unnamed = seen is None
        if seen and seen.path != file.path:
            if not position.events and file.inode in listing.matches:
                return False  # With nothing read, a renamed file cannot be told from another that got its inode.
            file.path = seen.path
        # A file that cannot be opened keeps its position. Reading it will report the cause.
        with suppress(OSError):
            if file.note(seen.stamp if seen else Stamp.of(self.open.get(file).refresh()), now):
                content = self.open.get(file)
                content.refresh()
                if not (content.begins_like(position) if content.is_gzip else content.continues(position)):
                    return False
        if (path := os.fsencode(file.path)) != position.path:
            self._positions.put(file.key, replace(position, path=path))
        return not file.unnamed or now < file.changed_at + LAST_WRITES or file.due_at <= now

    def _release(self, file: Followed, now: float) -> None:
        self.open.shut(file)
        del self.files[file.key]
        self._positions.put(file.key, replace(self._positions.by_key[file.key], gone_since=now))

    def _admit(self, listing: GlobMatches, now: float) -> None:
        taken = {file.inode for file in self.files.values()}
        waited, self.waiting = self.waiting, {}
        for inode, seen in listing.matches.items():
            if inode not in taken and seen.stamp.size:
                file = waited.get(inode) or Followed(seen.path, inode, found_at=now, clear_at=self.scanned_at)
                file.path = seen.path
                file.note(seen.stamp, now)
                self.waiting[inode] = file
        # A deleted file can be known in its successor only once some of it has been read.
        if not self.waiting or any(map(self._is_unnamed_and_unread, self.open.contents)):
            return
        positions = [*self._former.by_key.values(), *self._positions.by_key.values()]
        known = {os.fsdecode(position.path) for position in positions}
        origins = {each.path: each.origin for each in positions if each.gone_since is not None and each.origin}
        unread = {file.path for file in self.waiting.values()}
        for file in sorted(self.waiting.values(), key=lambda file: (file.path not in known, file.path)):
            # `a.csv.gz` may be a copy of `a.csv`, which will show once that has been read.
            if file.path.endswith(".gz") and file.path[:-3] in unread and now < file.found_at + LONGEST_COPY:
                continue
            file.failure = None
            try:
                with closing(Content(file.path, file.inode)) as content:
                    self._place(file, content, origins, now)
            except FileNotFoundError:
                del self.waiting[file.inode]
            except OSError as error:
                if is_shortage(error):
                    raise
                # With no position yet, it can still turn out to be a known file once it can be read.
                file.failure = error

    def _is_unnamed_and_unread(self, file: Followed) -> bool:
        return file.unnamed and file.due_at == -math.inf and not self._positions.by_key[file.key].events

    def _place(self, file: Followed, content: Content, origins: dict[bytes, bytes], now: float) -> None:
        patient = now < file.found_at + LONGEST_COPY
        if (content.is_gzip or content.is_parquet) and patient and not file.settled(now):
            return None
        path = os.fsencode(file.path)
        alike = {key: self._positions.by_key[key] for key in self._positions.beginning(content.head())}
        free = [key for key in alike if self._is_free(key, content)]
        for key in sorted(free, key=lambda key: (alike[key].path != path, -alike[key].offset)):
            if content.continues(alike[key]):
                return self._bind(file, alike[key], key)
        former = {key: self._former.by_key[key] for key in self._former.beginning(content.head())}
        for key, other in sorted(former.items(), key=lambda each: (each[1].path != path, -each[1].offset)):
            near = other.inode == file.inode or other.path.rpartition(b"/")[0] == path.rpartition(b"/")[0]
            if near and content.continues(other):
                self._former.delete(key)
                return self._bind(file, other, key.partition(" ")[0])
        namesakes = {key: other for key, other in alike.items() if path != other.path and path.startswith(other.path)}
        length = content.length() if namesakes else 0
        if alike and patient and (content.damage or not file.settled(now)):
            return None
        for key, other in namesakes.items():
            kept = path == other.path + b".gz" and key not in free and content.continues(other)
            # Lines written between a copy and the truncation were read from the original, and are not in the copy.
            overtaken = (
                key in free and length < other.offset and (other.gone_since or now) > file.found_at - LONGEST_COPY
            )
            if kept or overtaken:
                ends = digest(content.head()), digest(content.seam(length))
                return self._bind(file, replace(other, offset=length, head=ends[0], seam=ends[1], checksum=None))
        return self._bind(file, FilePosition(path, file.inode, origin=origins.get(path, path)))

    def _is_free(self, key: str, newcomer: Content) -> bool:
        """A deleted file that is still held open gives way to its successor."""
        owner = self.files.get(key)
        if owner is None or not owner.unnamed:
            return owner is None
        return newcomer.is_gzip or not self.open.get(owner).refresh().st_nlink

    def _seek_rotated(self, lost: list[Followed], listing: GlobMatches, now: float) -> None:
        """What was written just before a truncation is in the copy, even if the glob does not match that."""
        taken = {file.inode for file in self.files.values()} if lost else set()
        for file in lost:
            position = self._positions.by_key[file.key]
            for seen in listing.named_after(file.path) if position.events else ():
                with _unless_unreadable(), closing(Content(seen.path, seen.inode)) as content:
                    if seen.inode not in taken and content.continues(position):
                        copy = Followed(seen.path, seen.inode)
                        copy.note(seen.stamp, now)
                        self._bind(copy, position, file.key)
                        taken.add(seen.inode)
                        break

    def _bind(self, file: Followed, position: FilePosition, key: str | None = None) -> None:
        file.key = key or os.urandom(8).hex()
        if previous := self.files.get(file.key):
            self.open.shut(previous)
        self.files[file.key] = file
        self.waiting.pop(file.inode, None)
        moved = replace(position, path=os.fsencode(file.path), inode=file.inode, finished=None, gone_since=None)
        self._positions.put(file.key, replace(moved, pattern=self._pattern_digest))


@contextmanager
def _unless_unreadable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_shortage(error):
            raise
