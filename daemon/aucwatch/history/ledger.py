"""Every id that is held. Memory has 9 bytes for each entry: its state and its place in the index.

Entries never change. They are appended to chunks, and a chunk is freed once all its entries have expired. So each wait
has chunks of its own: otherwise one id with a long wait would keep many expired ones.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Floats, Ints, Keys
from aucwatch.history.cells import Heads, decode, encode
from aucwatch.history.entries import GONE, MATCHED_LABEL, REMEMBERED, WAITING_LABEL, WAITING_PREDICTION, Entry
from aucwatch.history.index import Index
from aucwatch.history.pages import Pages, ReadPages

CHUNK = 1024
_HALF = np.uint64(32)


class IdChunk(Struct, gc=False):
    """Holds the addresses from `slot * CHUNK`."""

    slot: int
    born: int
    """Orders chunks by age; slots are used again."""
    wait: float
    size: int = 0
    open: bool = True
    earliest_end: float = math.inf
    """No wait in it ends before this event time."""
    next_look: float = math.inf
    """Nor before the clock reads this, grace included."""
    latest_start: float = -math.inf
    """Its ids need no remembering once `wait` and `correct_for` have passed since this."""
    correct_for: float = 0.0

    @property
    def spent_at(self) -> float:
        return self.latest_start + self.wait + self.correct_for

    @property
    def addresses(self) -> slice:
        return slice(self.slot * CHUNK, self.slot * CHUNK + self.size)


Span = tuple[float, float]
"""`labels.wait` and `labels.correct_for`."""


@dataclass(slots=True)
class NewEntries:
    cells: list[bytes]
    keys: Keys
    states: Ints
    times: Floats
    arrivals: Floats

    @staticmethod
    def concat(parts: Sequence["NewEntries"]) -> "NewEntries":
        if len(parts) == 1:
            return parts[0]
        columns = (np.concatenate([getattr(part, name) for part in parts]) for name in NewEntries.__slots__[1:])
        return NewEntries(list(chain.from_iterable(part.cells for part in parts)), *columns)


@dataclass
class LedgerChanges:
    dropped_slots: list[int]
    chunks: list[tuple[IdChunk, bytes]]
    """Each with the states of its entries."""
    hashes: dict[int, bytes]
    """For each chunk that grew, the upper half of each entry's key."""
    pages: dict[int, bytes]


class Ledger:
    def __init__(self, read_pages: ReadPages) -> None:
        self.chunks: dict[int, IdChunk] = {}
        """Oldest first."""
        self.states = bytearray()
        self.counts = [0] * (MATCHED_LABEL + 1)
        self.pages = Pages(read_pages)
        self.next_look = -math.inf
        """No chunk needs attention before this event time."""
        self.keeps_all = False
        """For `replay`, which can then tell a late label from one that has no prediction."""
        self._index = Index()
        self._open: dict[Span, IdChunk] = {}
        self._added: list[tuple[int, Entry, int]] = []
        """With their addresses and keys, until `commit`."""
        self._filled: list[tuple[Ints, NewEntries]] = []
        self._free_slots: list[int] = []
        self._changed: set[int] = set()
        self._dropped: set[int] = set()
        self._hashes: dict[int, bytes] = {}

    @property
    def waiting(self) -> int:
        return self.counts[WAITING_PREDICTION] + self.counts[WAITING_LABEL]

    @property
    def held(self) -> int:
        return self.waiting + self.counts[REMEMBERED]

    def add(self, entry: Entry, key: int, state: int, wait: Span) -> int:
        """Returns the entry's address. It can be found and read after `commit`."""
        [address] = self.reserve(1, wait)
        self._added.append((address, entry, key))
        self.states[address] = state
        self.counts[state] += 1
        return address

    def reserve(self, count: int, wait: Span) -> list[int]:
        """The next addresses, which must be filled before `commit`."""
        addresses: list[int] = []
        while left := count - len(addresses):
            chunk = self._open.get(wait)
            if chunk is None or chunk.size == CHUNK:
                chunk = self._open[wait] = self._new_chunk(wait)
            start, taken = chunk.slot * CHUNK + chunk.size, min(CHUNK - chunk.size, left)
            addresses += range(start, start + taken)
            chunk.size += taken
        return addresses

    def fill(self, addresses: Ints, new: NewEntries) -> None:
        np.frombuffer(self.states, np.uint8)[addresses] = new.states
        for state, count in enumerate(np.bincount(new.states).tolist()):
            self.counts[state] += count
        self._filled.append((addresses, new))

    def commit(self) -> None:
        if self._added:
            places, entries, keys = zip(*self._added, strict=True)
            addresses, cells = np.array(places), list(map(encode, entries))
            when = np.array([entry.time for entry in entries]), np.array([entry.arrival for entry in entries])
            states = self.states_at(addresses).astype(np.int64)
            self._filled.append((addresses, NewEntries(cells, np.array(keys, np.uint64), states, *when)))
        if self._filled:
            columns, parts = zip(*self._filled, strict=True)
            self._added, self._filled = [], []
            self._write(np.concatenate(columns), NewEntries.concat(parts))

    def set_state(self, address: int, state: int) -> None:
        self.counts[self.states[address]] -= 1
        self.counts[state] += 1
        self.states[address] = state
        self._changed.add(address // CHUNK)

    def set_states(self, addresses: Ints, state: int) -> None:
        for old, count in enumerate(np.bincount(self.states_at(addresses)).tolist()):
            self.counts[old] -= count
        self.counts[state] += len(addresses)
        np.frombuffer(self.states, np.uint8)[addresses] = state
        self._changed.update(np.flatnonzero(np.bincount(addresses // CHUNK)).tolist())

    def reopen(self, address: int) -> None:
        """A released prediction waits again."""
        self.set_state(address, WAITING_PREDICTION)
        self.reschedule(self.chunks[address // CHUNK], -math.inf, -math.inf)

    def locate(self, keys: Keys) -> tuple[Ints, Ints]:
        """As `Index.find`: every entry of the ids with these keys, and now and then one of another id."""
        places, addresses = self._index.find(keys)
        alive = self.states_at(addresses) != GONE
        return places[alive], addresses[alive]

    def read(self, addresses: Ints) -> Iterator[tuple[int, Entry]]:
        """`addresses` is in order. One that is repeated is read once."""
        if not len(addresses):
            return iter(())
        addresses = addresses[np.diff(addresses, prepend=-1) != 0]
        return zip(addresses.tolist(), map(decode, self.pages.read(addresses)), strict=True)

    def heads(self, addresses: Ints, whole: bool = True) -> Heads:
        return Heads.read(self.pages.read(addresses), whole)

    def in_states(self, chunk: IdChunk, *states: int) -> Ints:
        wanted = np.array([state in states for state in range(len(self.counts))])
        return np.flatnonzero(wanted[np.frombuffer(self.states[chunk.addresses], np.uint8)]) + chunk.slot * CHUNK

    def entries(self, chunk: IdChunk, *states: int) -> Iterator[tuple[int, Entry]]:
        return self.read(self.in_states(chunk, *states))

    def holds(self, chunk: IdChunk, *states: int) -> bool:
        start = chunk.slot * CHUNK
        return any(self.states.find(state, start, start + chunk.size) >= 0 for state in states)

    def reschedule(self, chunk: IdChunk, earliest_end: float, next_look: float) -> None:
        chunk.earliest_end, chunk.next_look = earliest_end, next_look
        self.next_look = min(self.next_look, earliest_end, chunk.spent_at)
        self._changed.add(chunk.slot)

    def change_waits(self, longest_increase: float, correct_for: float) -> None:
        """Have every chunk looked at again, and remember its ids for as long as any model may now need them."""
        self._open = {}
        for chunk in self.chunks.values():
            chunk.wait, chunk.open = chunk.wait + longest_increase, False
            chunk.correct_for = correct_for
            self.reschedule(chunk, -math.inf, -math.inf)

    def forget_oldest(self, count: int) -> int:
        """Forget up to `count` entries that are only remembered. Returns how many went."""
        left = count = min(count, self.counts[REMEMBERED])
        for chunk in list(self.chunks.values()):
            address = chunk.slot * CHUNK
            while left and (address := self.states.find(REMEMBERED, address, (chunk.slot + 1) * CHUNK)) >= 0:
                self.set_state(address, GONE)
                left -= 1
            if (
                chunk.slot in self._changed
                and self.states.count(GONE, chunk.addresses.start, chunk.addresses.stop) == CHUNK
            ):
                self.drop(chunk)
            if not left:
                break
        self.compact()
        return count

    def drop(self, chunk: IdChunk) -> None:
        """Forget a chunk in which nothing waits."""
        start = chunk.slot * CHUNK
        self.counts[REMEMBERED] -= self.states.count(REMEMBERED, start, start + CHUNK)
        self.states[start : start + CHUNK] = bytes(CHUNK)
        self.pages.discard(start, start + CHUNK)
        del self.chunks[chunk.slot]
        self._hashes.pop(chunk.slot, None)
        self._dropped.add(chunk.slot)
        self._open = {wait: other for wait, other in self._open.items() if other is not chunk}

    def compact(self) -> None:
        """Once enough entries are gone, take them out of the index. Only then can their addresses be used again."""
        if len(self._index) > 1.125 * (self.held + self.counts[MATCHED_LABEL]):
            self._index.keep(lambda addresses: self.states_at(addresses) != GONE)
            self._list_free_slots()

    def changes(self) -> LedgerChanges:
        """What has changed since the last call. Its pages stay in memory until `pages.mark_saved`."""
        changed = [self.chunks[slot] for slot in sorted(self._changed) if slot in self.chunks]
        changes = LedgerChanges(
            sorted(self._dropped),
            [(chunk, bytes(self.states[chunk.addresses])) for chunk in map(copy, changed)],
            {slot: hashes for slot, hashes in self._hashes.items() if slot in self._changed},
            dict(self.pages.unsaved),
        )
        self._changed, self._dropped = set(), set()
        self._hashes = {slot: hashes for slot, hashes in self._hashes.items() if self.chunks[slot].size < CHUNK}
        return changes

    def restore(self, stored: Iterable[tuple[tuple[IdChunk, bytes], bytes]], count: int) -> None:
        """Load `count` chunks, each with its states and hashes, by ascending slot."""
        items, end, chunks = np.empty(count * CHUNK, np.uint64), 0, []
        for (chunk, states), hashes in stored:
            chunks.append(chunk)
            self.states += bytes(chunk.slot * CHUNK - len(self.states)) + states.ljust(CHUNK, b"\0")
            rows = np.flatnonzero(np.frombuffer(states, np.uint8)).astype(np.uint64)
            halves = np.frombuffer(hashes, "<u4")[rows].astype(np.uint64)
            items[end : end + len(rows)] = halves << _HALF | rows + np.uint64(chunk.slot * CHUNK)
            end += len(rows)
            if chunk.open and chunk.size < CHUNK:
                self._open[chunk.wait, chunk.correct_for], self._hashes[chunk.slot] = chunk, hashes
        items.resize(end, refcheck=False)
        self._index.adopt(items)
        self.chunks = {chunk.slot: chunk for chunk in sorted(chunks, key=lambda chunk: chunk.born)}
        self.counts = [self.states.count(state) for state in range(len(self.counts))]
        self._list_free_slots()

    def states_at(self, addresses: Ints) -> np.ndarray[tuple[int, ...], np.dtype[np.uint8]]:
        return np.frombuffer(self.states, np.uint8)[addresses]

    def _list_free_slots(self) -> None:
        self._free_slots = [slot for slot in reversed(range(len(self.states) // CHUNK)) if slot not in self.chunks]

    def _new_chunk(self, wait: Span) -> IdChunk:
        if not self._free_slots:
            self._free_slots.append(len(self.states) // CHUNK)
            self.states += bytes(CHUNK)
        youngest = next(reversed(self.chunks.values()), None)
        chunk = IdChunk(self._free_slots.pop(), youngest.born + 1 if youngest else 0, wait[0], correct_for=wait[1])
        self.chunks[chunk.slot] = chunk
        return chunk

    def _write(self, addresses: Ints, new: NewEntries) -> None:
        self._index.add(new.keys, addresses)
        order = addresses.argsort(kind="stable")
        cells = np.fromiter(new.cells, object, len(order))[order]
        addresses, times, arrivals = addresses[order], new.times[order], new.arrivals[order]
        halves, slots = (new.keys[order] >> _HALF).astype("<u4"), addresses // CHUNK
        for start, stop in pairwise([0, *(np.flatnonzero(slots[1:] != slots[:-1]) + 1).tolist(), len(order)]):
            chunk = self.chunks[slots.item(start)]
            self.pages.write(addresses.item(start), cells[start:stop].tolist())
            self._hashes[chunk.slot] = self._hashes.get(chunk.slot, b"") + halves[start:stop].tobytes()
            chunk.latest_start = max(chunk.latest_start, float(times[start:stop].max()), arrivals.item(stop - 1))
            end = float(times[start:stop].min()) + chunk.wait
            self.reschedule(chunk, min(chunk.earliest_end, end), min(chunk.next_look, end))
