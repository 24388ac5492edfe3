"""From the hash of an id to the addresses of its entries, in 8 bytes an entry."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from aucsketch.arrays import Flags, Ints, Keys
from aucwatch.history.loops import search

_LOW = np.uint64(0xFFFF_FFFF)
_RUN_RATIO = 16
_SLICE = 1 << 18


def keys_of(ids: Sequence[Any]) -> Keys:
    """The fixed hash of each id. It decides `labels.sample` and is stored, so it can never change."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids)), np.uint64, len(ids))


class Index:
    """Sorted runs of `upper half of the key | address`, each several times as long as the next.

    Half a key can be shared by other ids, so the caller compares ids.
    """

    def __init__(self) -> None:
        self._runs: list[Keys] = []

    def __len__(self) -> int:
        return sum(map(len, self._runs))

    def add(self, keys: Keys, addresses: Ints) -> None:
        self.adopt((keys & ~_LOW) | addresses.astype(np.uint64))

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

    def find(self, keys: Keys) -> tuple[Ints, Ints]:
        """Pairs of a key's place among `keys` and an address that may hold it, by ascending address."""
        wanted = np.sort(keys & ~_LOW | np.arange(len(keys), dtype=np.uint64))
        found, halves = [np.empty(0, np.uint64)], wanted & ~_LOW
        for run in self._runs:
            at, sought = search(run, halves), wanted
            while len(at):
                items = run.take(at, mode="clip")
                hit = np.flatnonzero((items ^ sought <= _LOW) & (at < len(run)))
                at, sought = at[hit] + 1, sought[hit]
                found.append(items[hit] << np.uint64(32) | sought & _LOW)
        pairs = np.sort(np.concatenate(found))
        return (pairs & _LOW).astype(np.int64), (pairs >> np.uint64(32)).astype(np.int64)

    def keep(self, alive: Callable[[Ints], Flags]) -> None:
        """Drop the addresses that are not alive, a slice at a time so as to need little spare memory."""
        for run in self._runs:
            end = 0
            for start in range(0, len(run), _SLICE):
                items = run[start : start + _SLICE]
                items = items[alive((items & _LOW).astype(np.int64))]
                run[end : end + len(items)] = items
                end += len(items)
            run.resize(end, refcheck=False)
        self._runs = [run for run in self._runs if len(run)]
