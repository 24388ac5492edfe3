"""A cell is one entry in MessagePack. Many are written from columns, and read into columns, with no struct between."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray

from aucsketch.arrays import Flags, Floats, Ints
from aucwatch.history.entries import Entry, Prediction
from aucwatch.history.loops import plain_predictions

encode = msgpack.Encoder().encode
decode: Callable[[bytes], Entry] = msgpack.Decoder(Entry).decode

Columns = Sequence[Iterable[Any]]
"""The first fields of a struct, in order. Those left out have their defaults."""


def cells_of(kind: type[Entry], columns: Columns) -> list[bytes]:
    return list(map(encode, zip(repeat(kind.__struct_config__.tag), *columns)))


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
    def read(cells: list[bytes], whole: bool = True) -> "Heads":
        """Without `whole`, only labels are sure to have theirs."""
        ids, (time, arrival, score), version, has_more = plain_predictions(cells)
        heads = Heads(ids, time, arrival, score, version, np.empty(len(cells), object))
        rows = np.flatnonzero(has_more if whole else version == 0)
        heads.whole[rows] = np.fromiter(map(decode, map(cells.__getitem__, rows.tolist())), object, len(rows))
        if len(rest := np.flatnonzero(version == 0)):
            decoded = Heads.of(heads.whole[rest].tolist())
            for name in Heads.__slots__:
                getattr(heads, name)[rest] = getattr(decoded, name)
        return heads
