"""Rows of fixed width that are only ever appended. They lie in parts, each a file that expires whole.

A part has only the columns that its rows need. A column that it lacks reads as zeros, so zero always means "none".
New rows stay in memory until a checkpoint has synced them: the journal has them meanwhile.
"""

import fcntl
import mmap
import os
import sys
import threading
import weakref
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from aucsketch.arrays import Flags, Floats, Ints, either, groups

BLOCK = 1024
"""Rows that share a checksum and a zone. Every part starts with a new block, so row numbers have gaps."""
SCAN = 64 * BLOCK
"""Rows that are read at once."""
_LARGE_TAIL = 2**19
_MOST_MAPS = 256
"""Each map holds a file descriptor."""

Rows = NDArray[np.void]
Columns = Mapping[str, NDArray[Any]]

_mapped = deque["weakref.ref[Part]"]()


def column(rows: Rows, name: str, dtype: Any = np.float64) -> NDArray[Any]:
    return rows[name] if has(rows, name) else np.zeros(len(rows), dtype)


def has(rows: Rows, name: str) -> bool:
    return name in (rows.dtype.names or ())


def arrivals(rows: Rows) -> Floats:
    """A row that states no time has its arrival as its time, and no other."""
    time = column(rows, "time")
    return np.where(rows["arrival"] == 0, time, rows["arrival"]) if has(rows, "arrival") else time


def packed(columns: Columns) -> Rows:
    rows = np.empty(len(next(iter(columns.values()))), [(n, c.dtype, c.shape[1:]) for n, c in columns.items()])
    for name, cells in columns.items():
        rows[name] = cells
    return rows


def joined(pieces: Sequence[Rows]) -> Rows:
    """End to end, with every column that any has."""
    if len(pieces) == 1:
        return pieces[0]
    layout = _union([piece.dtype for piece in pieces])
    return np.concatenate([_opaque(_widened(piece, layout)) for piece in pieces]).view(layout)


def _union(layouts: Sequence[np.dtype[Any]]) -> np.dtype[Any]:
    if layouts.count(layouts[0]) == len(layouts):
        return layouts[0]
    widest: dict[str, np.dtype[Any]] = {}
    for layout in layouts:
        for name in layout.names or ():
            if name not in widest or layout[name].itemsize > widest[name].itemsize:
                widest[name] = layout[name]
    return np.dtype(list(widest.items()))


def _widened(rows: Rows, layout: np.dtype[Any]) -> Rows:
    if rows.dtype == layout:
        return rows
    wide = np.zeros(len(rows), layout)
    for name in rows.dtype.names or ():
        wide[name] = rows[name]
    return wide


def _opaque(rows: Rows) -> Rows:
    """numpy copies rows with no fields in one move each, and others field by field."""
    return rows.view(f"V{rows.dtype.itemsize}")


class PartRecord(Struct):
    """What the manifest says of a part."""

    number: int
    """It names the file, and is never used again."""
    first: int
    layout: list[tuple[str, str, tuple[int, ...]]]
    opened: float
    arrived: float
    """When its last row did."""
    size: int = 0
    ids: int = 0
    waiting: float | None = None
    """The latest time of a row that may wait for another."""
    target: int = 0
    """For notes: the highest row that one is about."""
    zones: bytes = b""
    checksums: bytes = b""


class Part:
    def __init__(self, record: PartRecord, folder: Path | None) -> None:
        self.record, self.first, self.size = record, record.first, record.size
        self.path = folder and folder / f"{record.number:010}.rows"
        self.layout = np.dtype(record.layout)
        self._zones: tuple[int, Floats] = record.size, np.frombuffer(record.zones).reshape(-1, 3)
        """How many rows they cover, and the zones."""
        self.pointers: dict[str, NDArray[np.uint32]] = {}
        """See `Notes`."""
        record.zones, checksums, record.checksums = b"", record.checksums, b""
        self.damaged: set[int] = set()
        self.changed = self._unsynced = False
        self._checksums: list[int] = np.frombuffer(checksums, "<u8").tolist()
        self._rows: tuple[int, Rows] = record.size, np.empty(0, self.layout)
        """How many are in the file, and the rest. Replaced as one, since readers take no lock."""
        self._map: Rows | None = None
        self._saving = threading.Lock()

    @property
    def end(self) -> int:
        return self.first + self.size

    @property
    def nbytes(self) -> int:
        return self.size * self.layout.itemsize

    @property
    def unsaved_bytes(self) -> int:
        return (self.size - self._rows[0]) * self.layout.itemsize

    def append(self, columns: Columns, now: float) -> None:
        (saved, tail), count = self._rows, len(next(iter(columns.values())))
        used = self.size - saved
        if used + count > len(tail):
            # A large array gets pages of its own, which cost nothing until they are written, so it can grow in leaps.
            growth = 8 if tail.nbytes >= _LARGE_TAIL else 2
            tail, old = np.zeros(max(used + count, growth * used), self.layout), tail
            _opaque(tail)[:used] = _opaque(old)[:used]
            self._rows = saved, tail
        for name, cells in columns.items():
            tail[name][used : used + count] = cells
        self.size, self.record.arrived, self.changed = self.size + count, now, True

    @property
    def zones(self) -> Floats:
        """For each block, its earliest and latest time and its latest arrival. No time counts as minus infinity.

        They are worked out when they are read, so that a small commit need not.
        """
        return self._update_zones()

    def _update_zones(self) -> Floats:
        (done, zones), size = self._zones, self.size
        for start in range(done, size if "time" in (self.layout.names or ()) else 0, SCAN):
            rows = self.read(start, stop := min(start + SCAN, size))
            time = np.fmax(rows["time"], -np.inf)
            arrival = np.fmax(arrivals(rows), -np.inf)
            cuts = np.arange(-(start % BLOCK), len(time), BLOCK).clip(0)
            new = np.empty((len(cuts), 3))
            new[:, 0], new[:, 1] = np.minimum.reduceat(time, cuts), np.maximum.reduceat(time, cuts)
            new[:, 2] = np.maximum.reduceat(arrival, cuts)
            if start % BLOCK:
                new[0, 0], new[0, 1:] = min(new[0, 0], zones[-1, 0]), np.maximum(new[0, 1:], zones[-1, 1:])
            zones = np.concatenate([zones[: start // BLOCK], new])
            self._zones = stop, zones
        return zones

    def read(self, start: int, stop: int) -> Rows:
        """Of its own rows, counted from 0. The file is not mapped for this, so a scan leaves nothing resident."""
        saved, tail = self._rows
        if start >= saved:
            return tail[start - saved : stop - saved]
        assert self.path
        stored = np.fromfile(self.path, self.layout, min(stop, saved) - start, offset=start * self.layout.itemsize)
        return stored if stop <= saved else joined([stored, tail[: stop - saved]])

    def take(self, rows: Ints) -> Rows:
        saved, tail = self._rows
        if not saved or rows.min() >= saved:
            return tail.take(rows - saved)
        found = self._mapped(saved).take(rows, mode="clip")
        if len(late := np.flatnonzero(rows >= saved)):
            _opaque(found)[late] = _opaque(tail).take(rows[late] - saved)
        return found

    def _mapped(self, saved: int) -> Rows:
        if (rows := self._map) is None or len(rows) < saved:
            assert self.path
            with self.path.open("rb") as file:
                pages = mmap.mmap(file.fileno(), saved * self.layout.itemsize, access=mmap.ACCESS_READ)
            pages.madvise(mmap.MADV_RANDOM)  # Or each label would read its neighbours from a cold disk too.
            if rows is None:
                _mapped.append(weakref.ref(self))
            rows = self._map = np.frombuffer(pages, self.layout)
            if len(_mapped) > _MOST_MAPS and (oldest := _mapped.popleft()()):
                oldest._map = None
        return rows

    def described(self) -> PartRecord:
        """For a checkpoint, which has yet to `save` it."""
        self.changed = False
        return structs.replace(self.record, size=self.size, zones=self.zones.tobytes())

    def save(self, size: int, sync: bool = True) -> bytes:
        """Write the first `size` rows to the file, and give their checksums. Any thread may call, and call again."""
        with self._saving:
            self._unsynced |= size > self.record.size
            if size > self.record.size:
                start = self.record.size // BLOCK * BLOCK
                rows = self.read(start, size)
                self._write(self.record.size, rows[self.record.size - start :], sync=False)
                self._checksums[start // BLOCK :] = _checksums(rows)
                self.record.size = size
            if sync and self._unsynced and self.path:
                sync_path(self.path)
                sync_path(self.path.parent)
                self._unsynced = False
            return np.array(self._checksums, "<u8").tobytes()

    def _write(self, start: int, rows: Rows, sync: bool = True) -> None:
        assert self.path
        with os.fdopen(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.seek(start * self.layout.itemsize)
            file.write(rows.view(np.uint8).data)
        if sync:
            sync_path(self.path)

    def _stored(self, start: int) -> Rows:
        """A scan of the file. Whatever is missing of it reads as zeros."""
        assert self.path
        rows = np.zeros(min(SCAN, self.record.size - start), self.layout)
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(start * self.layout.itemsize)
            file.readinto(rows.view(np.uint8).data)
        return rows

    def let_go(self) -> None:
        """Free the memory of the rows that are in the file. Only the thread that appends may call."""
        self._update_zones()  # While the rows need not be read back.
        (saved, tail), written = self._rows, self.record.size
        self._rows = written, tail[written - saved : self.size - saved].copy()

    def checked(self) -> Iterator[tuple[int, Rows]]:
        """Scan the file, and note the blocks that are not as they were written. Their rows read as zeros."""
        for start in range(0, self.record.size, SCAN):
            rows = self._stored(start)
            for block, found in enumerate(_checksums(rows), start // BLOCK):
                if found != self._checksums[block]:
                    self.damaged.add(block)
                    rows[block * BLOCK - start : (block + 1) * BLOCK - start] = np.zeros(1, self.layout)
            yield start, rows

    def copy_to(self, folder: Path) -> bool:
        """Returns whether the file was sound."""
        copy = Part(self.record, folder)
        for start, rows in self.checked():
            copy._write(start, rows, sync=start + SCAN >= self.size)
        sync_path(folder)
        return not self.damaged

    def edit(self, change: Callable[[int, Rows], object]) -> None:
        """Change rows in place, which is for erasing and mending only. `change` gets each scan, with its first row.

        A crash leaves the file unlike its checksums. So a checkpoint must come just before, and the same edit after.
        """
        self._update_zones()  # An erased row has no time to put in a zone.
        saved, tail = self._rows
        for start in range(0, saved, SCAN):
            before = _checksums(rows := self._stored(start))
            change(self.first + start, rows)
            sums = self._checksums[start // BLOCK : start // BLOCK + len(before)] = _checksums(rows)
            if sums != before or self.damaged:
                self._write(start, rows)
        change(self.first + saved, tail[: self.size - saved])
        self.damaged, self.changed = set(), True

    def rezone(self) -> None:
        self._zones = 0, np.empty((0, 3))

    def unlink_when_unread(self) -> None:
        if self.path:
            weakref.finalize(self, self.path.unlink, missing_ok=True)


def _checksums(rows: Rows) -> list[int]:
    return [xxh3_64_intdigest(rows[at : at + BLOCK].view(np.uint8).data) for at in range(0, len(rows), BLOCK)]


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if sys.platform == "darwin":  # There, fsync stops at the drive's cache.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        else:
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


@dataclass(frozen=True, slots=True)
class Table:
    """The rows up to `end`. Appending makes a new table, so one that a reader holds stays as it is."""

    parts: tuple[Part, ...] = ()
    end: int = BLOCK
    """No row has the number 0, so an erased note is about none."""

    @property
    def first(self) -> int:
        return self.parts[0].first if self.parts else -(-self.end // BLOCK) * BLOCK

    def __len__(self) -> int:
        return sum(min(part.end, self.end) - part.first for part in self.parts)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)

    def appended(
        self, columns: Columns, now: float, new_part: Callable[[PartRecord], Part], most: "PartLimits"
    ) -> tuple["Table", list["Run"]]:
        """With where the new rows went."""
        needed = np.dtype([(name, cells.dtype, cells.shape[1:]) for name, cells in columns.items()])
        parts, end, count, runs = self.parts, self.end, len(next(iter(columns.values()))), []
        done = 0
        while done < count:
            last = parts[-1] if parts and most.has_room(parts[-1], now) else None
            if last is None or (layout := _union([last.layout, needed])) != last.layout:
                layout = layout if last else needed
                fields = [(name, layout[name].base.str, layout[name].shape) for name in layout.names or ()]
                parts += (last := new_part(PartRecord(0, -(-end // BLOCK) * BLOCK, fields, now, now)),)
            some = min(count - done, most.rows_of(last) - last.size)
            runs.append(Run(last, at := slice(done, done + some), np.arange(last.end, last.end + some)))
            last.append(columns if some == count else {name: cells[at] for name, cells in columns.items()}, now)
            done, end = done + some, last.end
        return Table(parts, end), runs

    def split(self, rows: Ints) -> Iterator[tuple[Part, Ints | slice, Ints]]:
        """Each part that holds some of these rows, with their places among them and within it."""
        if not len(rows):
            return
        firsts = [part.first for part in self.parts]
        if (number := bisect_right(firsts, rows.min())) == len(firsts) or rows.max() < firsts[number]:
            yield self.parts[number - 1], slice(None), rows - firsts[number - 1]
            return
        for number, places in groups(np.searchsorted(firsts, rows, "right") - 1):
            yield self.parts[number], places, rows.take(places) - self.parts[number].first

    def take(self, rows: Ints) -> Rows:
        pieces = [(places, part.take(own)) for part, places, own in self.split(rows)]
        if len(pieces) <= 1:
            return pieces[0][1] if pieces else np.empty(0, self.parts[-1].layout if self.parts else [])
        found = np.empty(len(rows), layout := _union([piece.dtype for _, piece in pieces]))
        for places, piece in pieces:
            _opaque(found)[places] = _opaque(_widened(piece, layout))
        return found

    def scan(self, start: int = 0) -> Iterator[tuple[Ints, Rows]]:
        """From a row on, some at a time, with their numbers."""
        for part in self.parts:
            for at in range(max(start, part.first), stop := min(part.end, self.end), SCAN) if part.end > start else ():
                yield np.arange(at, min(at + SCAN, stop)), part.read(at - part.first, min(at + SCAN, stop) - part.first)

    def zones(self) -> Floats:
        """Of every block from the first."""
        zones = np.concatenate([np.empty((0, 3)), *(part.zones for part in self.parts)])
        return zones[: -(-self.end // BLOCK) - self.first // BLOCK]

    def blocks(self, chosen: Flags) -> Iterator[tuple[Ints, Rows]]:
        """As `scan`, of the blocks that are flagged among `zones`."""
        for part in self.parts:
            size, at = min(part.end, self.end) - part.first, (part.first - self.first) // BLOCK
            if (own := chosen[at : at + -(-size // BLOCK)]).any():
                edges = np.flatnonzero(np.diff(own, prepend=False, append=False)) * BLOCK
                for first, last in edges.reshape(-1, 2).tolist():
                    for start in range(first, last := min(last, size), SCAN):
                        stop = min(start + SCAN, last)
                        yield np.arange(part.first + start, part.first + stop), part.read(start, stop)


class Run(NamedTuple):
    """Of some new rows, those that went to one part."""

    part: Part
    places: slice
    numbers: Ints


class PartLimits(NamedTuple):
    """A part is the unit of eviction, so it is kept small against each bound."""

    bytes: int
    rows: int
    seconds: float

    def rows_of(self, part: Part) -> int:
        return max(1, min(self.rows, self.bytes // part.layout.itemsize))

    def has_room(self, part: Part, now: float) -> bool:
        return part.size < self.rows_of(part) and not now > part.record.opened + self.seconds


@dataclass(frozen=True, slots=True)
class Notes:
    """Rows about the rows of another table, such as labels about predictions. Of several about one, the latest stands.

    A note has `about`, the low half of its target's number, and `previous`, how far back the note before it lies.
    Memory has four bytes for each target, which point to its latest note. They are worked out again at a start.
    """

    name: str
    table: Table = Table()
    _newest: list[Table] = field(default_factory=lambda: [Table()])
    """Shared by all the states of these notes, so that an older one can step back from a pointer that has moved."""

    def holding(self, table: Table) -> "Notes":
        self._newest[0] = table
        return replace(self, table=table)

    def targets(self, notes: Rows, targets: Table) -> Ints:
        """-1 for one that has been evicted."""
        rows = targets.first + (notes["about"] - np.uint32(targets.first % 2**32)).astype(np.int64)
        return np.where(rows < targets.end, rows, -1)

    def latest(self, rows: Ints, targets: Table) -> Ints:
        """Each target's standing note, or -1. Notes that were made after this object do not count."""
        found = np.zeros(len(rows), np.uint32)
        for part, places, own in targets.split(rows) if self.table.parts else ():
            if (pointers := part.pointers.get(self.name)) is not None:
                found[places] = pointers.take(own, mode="clip")
        first = self.table.first
        # A pointer is the note's number in 31 bits, and one more bit that says that it is set.
        notes = either(found > 0, first + ((found.astype(np.int64) - first) & 0x7FFF_FFFF), -1)
        while len(newer := np.flatnonzero(notes >= self.table.end)):
            notes[newer] = self.before(notes[newer], self._newest[0].take(notes[newer]))
        return notes

    @staticmethod
    def before(numbers: Ints, notes: Rows) -> Ints:
        previous = column(notes, "previous", np.uint32)
        return np.where(previous > 0, numbers - previous, -1)

    def point(self, rows: Ints, numbers: Ints, targets: Table) -> None:
        """`numbers` ascends, so the last note of a target is written last."""
        for part, places, own in targets.split(rows):
            pointers = part.pointers.get(self.name)
            # One spare stays 0, for rows that are appended later: `latest` clips to it.
            if pointers is None or len(pointers) <= part.size:
                room = part.size + 1 + part.size // 4 * (part is targets.parts[-1])
                pointers, old = np.zeros(room, np.uint32), pointers
                if old is not None:
                    pointers[: len(old)] = old
                part.pointers[self.name] = pointers
            pointers[own] = numbers[places] & 0x7FFF_FFFF | 0x8000_0000
