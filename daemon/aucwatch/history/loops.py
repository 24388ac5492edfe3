"""Loops over every id of a batch. `_loops.pyx` has them compiled; these serve where there was no compiler."""

import numpy as np
from msgspec import Raw, msgpack
from numpy.typing import NDArray

from aucsketch.arrays import Flags, Floats, Ints, Keys

_split = msgpack.Decoder(list[Raw]).decode


class _Plain:
    @staticmethod
    def pick(pages: list[bytes], rows: Ints) -> list[bytes]:
        """One cell of each page."""
        return [bytes(_split(page)[row]) for page, row in zip(pages, rows.tolist(), strict=True)]

    @staticmethod
    def plain_predictions(cells: list[bytes]) -> tuple[NDArray[np.object_], Floats, Ints, Flags]:
        """Ids; times, arrivals and scores; versions; and which cells hold more than that.

        Only a prediction with one score may be read here. The version 0 marks a cell that was not read.
        """
        count = len(cells)
        return np.empty(count, object), np.zeros((3, count)), np.zeros(count, np.int64), np.ones(count, np.bool_)

    @staticmethod
    def search(run: Keys, sought: Keys) -> Ints:
        return run.searchsorted(sought)


try:
    from aucwatch.history._loops import pick, plain_predictions, search
except ImportError:
    pick, plain_predictions, search = _Plain.pick, _Plain.plain_predictions, _Plain.search

__all__ = ["pick", "plain_predictions", "search"]
