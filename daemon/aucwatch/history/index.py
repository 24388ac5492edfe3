"""From the hash of an id to the rows that hold it, in 8 bytes a row. It is in memory only, and is built at a start."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from xxhash import xxh3_64_intdigest

from aucsketch.arrays import Ints, Keys, groups
from aucwatch.events import Words
from aucwatch.history.table import BLOCK

MOST_USES = 4096
"""Of one id, only the latest so many are found. A placeholder that fills a feed must not slow every batch."""
_LOW, _HALF = np.uint64(0xFFFF_FFFF), np.uint64(32)
_RUN_RATIO = 16
_SLICE = 1 << 18
_FEW = 500
_FREE, _DROPPED = -1, -2


def keys_of(ids: Words) -> Keys:
    """The fixed hash of each id, or 0 for none. It decides `labels.sample` and is stored, so it can never change."""
    # A few at a time stay in the processor's cache.
    words = chain.from_iterable(ids[at : at + 1024].tolist() for at in range(0, len(ids), 1024))
    keys = np.fromiter(map(xxh3_64_intdigest, words), np.uint64, len(ids))
    keys[ids[:, None].view(np.uint8)[:, 0] == 0] = 0
    return keys


class Index:
    """Sorted runs of `upper half of the key | address`, each several times as long as the next.

    An address is a page and a place in it, and a page stands for one block of one owner's table. Half a key can be
    shared by other ids, so the caller compares ids.
    """

    def __init__(self) -> None:
        self._runs: list[Keys] = []
        self._pages: dict[tuple[int, int], int] = {}
        """By owner and block."""
        self._owner, self._block = np.empty(0, np.int64), np.empty(0, np.int64)
        self._free: list[int] = []
        self._added: list[Keys] = []

    def items(self, owner: int, rows: Ints, keys: Keys) -> Keys:
        """What to `adopt` for these rows, which ascend."""
        first = rows.item(0) // BLOCK
        pages = np.array([self._page(owner, block) for block in range(first, rows.item(-1) // BLOCK + 1)])
        items: Keys = keys & ~_LOW | (pages.take(rows // BLOCK - first) * BLOCK + (rows & BLOCK - 1)).view(np.uint64)
        return items

    def add(self, owner: int, rows: Ints, keys: Keys) -> None:
        """Those of all owners are sorted in together, before the next search."""
        self._added.append(self.items(owner, rows, keys))

    def _adopt_added(self) -> None:
        if self._added:
            items, self._added = np.concatenate(self._added), []
            self.adopt(items)

    def adopt(self, items: Keys) -> None:
        """Take over an array of items, in any order."""
        items.sort()
        while self._runs and len(self._runs[-1]) < _RUN_RATIO * len(items):
            # Growing in place and merging by timsort needs spare memory for the shorter run only.
            run = self._runs.pop()
            run.resize(len(run) + len(items), refcheck=False)
            run[-len(items) :] = items
            items = run  # Frees the shorter run before the sort takes its spare memory.
            items.sort(kind="stable")
        if len(items):
            self._runs.append(items)

    def find(self, keys: Keys) -> Iterator[tuple[int, Ints, Ints]]:
        """For each owner, places among `keys` and the rows that may hold them. Quickest when the keys ascend."""
        self._adopt_added()
        halves, places, addresses = keys & ~_LOW, [], []
        for run in self._runs:
            start = _search(run, halves)
            if not len(hit := np.flatnonzero((run.take(start, mode="clip") & ~_LOW == halves) & (start < len(run)))):
                continue
            start, stop = start.take(hit), start.take(hit) + 1
            if len(more := np.flatnonzero(run.take(stop, mode="clip") & ~_LOW == halves.take(hit))):
                stop[more] = run.searchsorted(halves[hit[more]] | _LOW, "right")
                which, start = spread(np.maximum(start, stop - MOST_USES), stop)
                hit = hit.take(which)
            places.append(hit)
            addresses.append(run.take(start) & _LOW)
        if places:
            place, address = np.concatenate(places), np.concatenate(addresses).view(np.int64)
            rows = self._block.take(page := address // BLOCK) * BLOCK + (address & BLOCK - 1)
            yield from ((owner, place[at], rows[at]) for owner, at in groups(self._owner.take(page)) if owner >= 0)

    def drop(self, owner: int, before: float) -> None:
        """Forget an owner's rows below the start of a block. They leave the runs once enough have gathered."""
        for page in np.flatnonzero((self._owner == owner) & (self._block * BLOCK < before)).tolist():
            del self._pages[owner, self._block.item(page)]
            self._owner[page] = _DROPPED
        if 8 * len(dropped := np.flatnonzero(self._owner == _DROPPED)) <= len(self._pages):
            return
        self._adopt_added()
        for run in self._runs:
            end = 0
            for start in range(0, len(run), _SLICE):  # A slice at a time needs little spare memory.
                items = run[start : start + _SLICE]
                items = items[self._owner.take((items & _LOW).view(np.int64) // BLOCK) >= 0]
                run[end : end + len(items)] = items
                end += len(items)
            run.resize(end, refcheck=False)
        self._runs, self._owner[dropped] = [run for run in self._runs if len(run)], _FREE
        self._free = np.flatnonzero(self._owner == _FREE)[::-1].tolist()

    def _page(self, owner: int, block: int) -> int:
        if (page := self._pages.get((owner, block))) is None:
            if not self._free:
                more = np.full(len(self._owner) + 16, _FREE)
                self._free = list(reversed(range(len(self._owner), len(self._owner) + len(more))))
                self._owner, self._block = np.append(self._owner, more), np.append(self._block, more)
            page = self._pages[owner, block] = self._free.pop()
            self._owner[page], self._block[page] = owner, block
        return page


def spread(start: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Every number in these ranges, each with the range that it is from."""
    which = np.repeat(np.arange(len(start)), sizes := stop - start)
    return which, np.arange(len(which)) + (stop - sizes.cumsum()).take(which)


def _search(run: Keys, sought: Keys) -> Ints:
    """`searchsorted` with fewer waits for memory. Hashes are evenly spread, so a key's value tells its place."""
    if len(sought) < _FEW or len(run) < _FEW:
        return run.searchsorted(sought)
    # Each guess is off by about the square root of the last one's error.
    wanted, at = (sought >> _HALF).view(np.int64), (sought >> _HALF).view(np.int64) * len(run) >> 32
    for _ in range(3):
        at += (wanted - (run.take(at, mode="clip") >> _HALF).view(np.int64)) * len(run) >> 32
    at = (at - 7).clip(0, len(run) - 17)
    is_near = (run.take(at) < sought) & (run[16:].take(at) >= sought)
    for step in 8, 4, 2, 1:
        at += (run[step:].take(at) < sought) * step
    at += 1
    far = np.flatnonzero(~is_near)
    at[far] = run.searchsorted(sought.take(far))
    return at
