"""Binned rows, cut into blocks and counted."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field
from numpy.typing import DTypeLike, NDArray

from aucsketch.arrays import Floats, Ints
from aucsketch.drift.goal import elapsed_since
from aucsketch.features.binning import WIDTH, Codes

BLOCK = 1000


class Block(NamedTuple):
    last: int
    """The row of the batch that closed it."""
    codes: Codes
    seconds: float
    """From the first row ever to here."""


class Cutter(Struct):
    """Cuts rows into blocks of 1,000, and leaves out those that have a value not binned."""

    open_block: bytearray = field(default_factory=bytearray)
    first_time: float | None = None
    seconds: float = 0.0

    def cut(self, codes: Codes, time: Floats) -> Iterator[Block]:
        if not len(codes):
            return
        kept = np.arange(len(codes))
        if codes.max() >= WIDTH:
            kept = kept[codes.max(axis=1) < WIDTH]
            codes, time = codes[kept], time[kept]
            if not len(kept):
                return
        self.first_time, elapsed = elapsed_since(self.first_time, self.seconds, time)
        self.seconds, start, columns = float(elapsed[-1]), 0, codes.shape[1]
        for stop in range(BLOCK - len(self.open_block) // columns, len(codes) + 1, BLOCK):
            block = np.frombuffer(self.open_block + codes[start:stop].tobytes(), np.uint8).reshape(BLOCK, columns)
            self.open_block, start = bytearray(), stop
            yield Block(int(kept[stop - 1]), block, float(elapsed[stop - 1]))
        self.open_block += codes[start:].tobytes()

    def waiting(self, columns: int) -> Codes:
        return unpacked(bytes(self.open_block), np.uint8, columns)


def flat(codes: Codes) -> Ints:
    """Each code's place in a table that has a row of bins for each feature."""
    places: Ints = codes.astype(np.int64)
    places += np.arange(0, codes.shape[1] * WIDTH, WIDTH)
    return places


def count(places: Ints) -> Ints:
    """By feature and bin."""
    return np.bincount(places.ravel(), minlength=places.shape[1] * WIDTH).reshape(-1, WIDTH)


def unpacked(data: bytes, dtype: DTypeLike, *row: int) -> NDArray[Any]:
    return np.frombuffer(data, dtype).reshape(-1, *row)


def mid_ranks(counts: NDArray[Any]) -> Floats:
    """Of each bin along the last axis, from 0 to 1."""
    running = counts.cumsum(axis=-1)
    ranks: Floats = (running - counts / 2) / np.maximum(running[..., -1:], 1)
    return ranks
