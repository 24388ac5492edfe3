"""A cell is one entry in MessagePack. Many are written from columns, and read into columns, with no struct between.

`_cells.pyx` has the two loops of reading compiled; those here serve where there was no compiler.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from msgspec import Raw, msgpack
from numpy.typing import NDArray

from aucsketch.arrays import Flags, Floats, Ints
from aucwatch.join.entries import Entry, Prediction

encode = msgpack.Encoder().encode
decode: Callable[[bytes], Entry] = msgpack.Decoder(Entry).decode
_split = msgpack.Decoder(list[Raw]).decode

Columns = Sequence[Iterable[Any]]
"""The first fields of a struct, in order. Those left out have their defaults."""


def cells_of(kind: type[Entry], columns: Columns) -> list[bytes]:
    return list(map(encode, zip(repeat(kind.__struct_config__.tag), *columns)))


class _Plain:
    @staticmethod
    def pick(pages: list[bytes], rows: Ints) -> list[bytes]:
        """One cell of each page."""
        return [bytes(_split(page)[row]) for page, row in zip(pages, rows.tolist(), strict=True)]

    @staticmethod
    def plain_predictions(cells: list[bytes]) -> tuple[NDArray[np.object_], Floats, Ints]:
        """Ids; times, arrivals and scores; and versions. The version 0 leaves a cell to `decode`.

        Only a prediction with one score, and nothing after it, may be read here.
        """
        return np.empty(len(cells), object), np.zeros((3, len(cells))), np.zeros(len(cells), np.int64)


try:
    from aucwatch.join._cells import pick, plain_predictions
except ImportError:
    pick, plain_predictions = _Plain.pick, _Plain.plain_predictions

__all__ = ["Columns", "Heads", "cells_of", "decode", "encode", "pick"]


@dataclass(slots=True)
class Heads:
    """The first fields of some entries, as columns."""

    id: NDArray[np.object_]
    time: Floats
    arrival: Floats
    score: Floats
    """0 unless it is a prediction with one score."""
    version: Ints
    """0 for a label."""
    whole: NDArray[np.object_]
    """The entry, wherever the columns may not be all of it. Otherwise None."""

    def __getitem__(self, rows: Ints | Flags) -> "Heads":
        return Heads(*(getattr(self, name)[rows] for name in self.__slots__))

    @staticmethod
    def of(entries: Sequence[Entry]) -> "Heads":
        return Heads(
            np.array([entry.id for entry in entries], object),
            np.array([entry.time for entry in entries]),
            np.array([entry.arrival for entry in entries]),
            np.array([e.score if type(e) is Prediction and type(e.score) is float else 0.0 for e in entries]),
            np.array([entry.version if type(entry) is Prediction else 0 for entry in entries], np.int64),
            np.fromiter(entries, object, len(entries)),
        )

    @staticmethod
    def read(cells: list[bytes]) -> "Heads":
        ids, (time, arrival, score), version = plain_predictions(cells)
        heads = Heads(ids, time, arrival, score, version, np.empty(len(cells), object))
        if len(rest := np.flatnonzero(version == 0)):
            decoded = Heads.of([decode(cells[row]) for row in rest.tolist()])
            for name in Heads.__slots__:
                getattr(heads, name)[rest] = getattr(decoded, name)
        return heads
