"""Every id that is held. Memory has 9 bytes for each entry: its state and its place in the index.

Entries never change. They are appended to chunks, and a chunk is freed once all its entries have expired. So each wait
has chunks of its own: otherwise one id with a long wait would keep many expired ones.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Ints, Keys
from aucwatch.join.entries import GONE, MATCHED_LABEL, REMEMBERED, WAITING_LABEL, WAITING_PREDICTION, Entry
from aucwatch.join.index import Index
from aucwatch.join.pages import Pages, ReadPages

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
OpenChunk = tuple[IdChunk, list[Entry], list[int]]
"""The chunk that is being filled for one wait, with the entries and keys not yet written to it."""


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
        self._open: dict[Span, OpenChunk] = {}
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
        chunk, entries, keys = self._open_chunk(wait)
        address = chunk.slot * CHUNK + chunk.size
        chunk.size += 1
        entries.append(entry)
        keys.append(key)
        self.states[address] = state
        self.counts[state] += 1
        return address

    def add_many(self, new: Sequence[Entry], new_keys: Sequence[int], state: int, wait: Span) -> None:
        start = 0
        while start < len(new):
            chunk, entries, keys = self._open_chunk(wait)
            address, count = chunk.addresses.stop, min(CHUNK - chunk.size, len(new) - start)
            chunk.size += count
            entries += new[start : start + count]
            keys += new_keys[start : start + count]
            self.states[address : address + count] = bytes([state]) * count
            start += count
        self.counts[state] += len(new)

    def _open_chunk(self, wait: Span) -> OpenChunk:
        filling = self._open.get(wait)
        if filling is None or filling[0].size == CHUNK:
            if filling:
                self._write(*filling)
            filling = self._open[wait] = self._new_chunk(wait), [], []
        return filling

    def commit(self) -> None:
        for filling in self._open.values():
            self._write(*filling)

    def set_state(self, address: int, state: int) -> None:
        self.counts[self.states[address]] -= 1
        self.counts[state] += 1
        self.states[address] = state
        self._changed.add(address // CHUNK)

    def release(self, addresses: Ints) -> None:
        """Waiting predictions have got their labels."""
        np.frombuffer(self.states, np.uint8)[addresses] = REMEMBERED
        self.counts[WAITING_PREDICTION] -= len(addresses)
        self.counts[REMEMBERED] += len(addresses)
        self._changed.update((addresses // CHUNK).tolist())

    def reopen(self, address: int) -> None:
        """A released prediction waits again."""
        self.set_state(address, WAITING_PREDICTION)
        self.reschedule(self.chunks[address // CHUNK], -math.inf, -math.inf)

    def find(self, keys: Keys, state: int | None = None) -> Iterator[tuple[int, Entry]]:
        """Every entry of the ids with these keys, and now and then one of another id. Optionally in one state only."""
        addresses = self._index.find(keys)
        states = self.states_at(addresses)
        found = addresses[states != GONE if state is None else states == state].tolist()
        return zip(found, self.pages.read(found), strict=True)

    def entries(self, chunk: IdChunk, *states: int) -> Iterator[tuple[int, Entry]]:
        start = chunk.slot * CHUNK
        found = [start + row for row, state in enumerate(self.states[chunk.addresses]) if state in states]
        return zip(found, self.pages.read(found), strict=True)

    def holds(self, chunk: IdChunk, *states: int) -> bool:
        start = chunk.slot * CHUNK
        return any(self.states.find(state, start, start + chunk.size) >= 0 for state in states)

    def reschedule(self, chunk: IdChunk, earliest_end: float, next_look: float) -> None:
        chunk.earliest_end, chunk.next_look = earliest_end, next_look
        self.next_look = min(self.next_look, earliest_end, chunk.spent_at)
        self._changed.add(chunk.slot)

    def change_waits(self, longest_increase: float, correct_for: float) -> None:
        """Have every chunk looked at again, and remember its ids for as long as any model may now need them."""
        self.commit()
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
        self._open = {wait: filling for wait, filling in self._open.items() if filling[0] is not chunk}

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
                self._open[chunk.wait, chunk.correct_for], self._hashes[chunk.slot] = (chunk, [], []), hashes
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

    def _write(self, chunk: IdChunk, entries: list[Entry], keys: list[int]) -> None:
        if not entries:
            return
        stop = chunk.addresses.stop
        start, column = stop - len(entries), np.array(keys, np.uint64)
        self.pages.write(start, entries)
        self._index.add(column, np.arange(start, stop))
        self._hashes[chunk.slot] = self._hashes.get(chunk.slot, b"") + (column >> _HALF).astype("<u4").tobytes()
        times = [entry.time for entry in entries]
        chunk.latest_start = max(chunk.latest_start, max(times), entries[-1].arrival)
        end = min(times) + chunk.wait
        self.reschedule(chunk, min(chunk.earliest_end, end), min(chunk.next_look, end))
        entries.clear()
        keys.clear()
