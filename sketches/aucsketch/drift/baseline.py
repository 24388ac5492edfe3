"""What a stream's first scores looked like, in a few kilobytes."""

from functools import cached_property

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from aucsketch.arrays import Floats, Ints
from aucsketch.drift.thinned import Thinned
from aucsketch.loops import cells

RANKS = 1000
"""Quantiles are whole thousandths, so that their sums are exact."""
KNOTS = 100

RUN = 4000
RUNS = 32
PACKED_RUN = np.dtype([("values", "<f8", 256), ("codes", "u1", RUN)])


class Scale(Struct, frozen=True, dict=True):
    """Gives a score's mid-rank quantile in the baseline: to half a percent, and exactly for a heavily tied value."""

    edges: bytes
    ranks: bytes

    @staticmethod
    def of(baseline: Floats) -> "Scale":
        ordered = np.sort(baseline)
        knots = ordered[np.arange(KNOTS) * len(ordered) // KNOTS]
        ties = ordered.searchsorted(knots, "right") - ordered.searchsorted(knots)
        ends = np.append(knots[ties * RANKS > len(ordered)], ordered[-1])
        with np.errstate(over="ignore"):
            edges = np.union1d(knots, np.nextafter(ends, np.inf))
        below = np.concatenate([[0], ordered.searchsorted(edges), [len(ordered)]])
        ranks = np.minimum((below[:-1] + below[1:]) * RANKS // (2 * len(ordered)), RANKS - 1)
        return Scale(edges.tobytes(), ranks.astype(np.uint16).tobytes())

    def cell(self, score: Floats) -> NDArray[np.uint8]:
        return cells(score, self._tolerant_edges)

    def rank(self, score: Floats) -> Ints:
        return np.frombuffer(self.ranks, np.uint16).astype(np.int64).take(self.cell(score))

    @cached_property
    def _tolerant_edges(self) -> Floats:
        """A float32 comes as 0.7 by one route and as 0.699999988 by another. A tied value's cell takes both."""
        edges = np.frombuffer(self.edges)
        with np.errstate(over="ignore"):
            tied = np.flatnonzero(np.nextafter(edges[:-1], np.inf) == edges[1:])
            narrowed = edges[tied].astype(np.float32)
        widened = edges.copy() if len(tied) else edges
        for at, narrow in zip(tied.tolist(), narrowed, strict=True):
            low, high = sorted([float(narrow), float(str(narrow))])
            cell = low, np.nextafter(high, np.inf)
            first, last = edges.searchsorted(cell)
            holds_no_other_edge = first == at and last <= at + 2
            if low < high and edges[at] in (low, high) and holds_no_other_edge:
                widened[at : at + 2] = cell
        return widened


class Sample(Struct):
    """Scores in order, at a byte and a half each, for thousands of streams may be learning at once.

    Each run of 4,000 is rounded to 256 of its own values. Past 128,000 scores, evenly spread runs are kept.
    """

    runs: Thinned = field(default_factory=lambda: Thinned(RUNS))
    open_run: bytearray = field(default_factory=bytearray)

    def extend(self, score: Floats) -> None:
        self.open_run += score.tobytes()
        while len(self.open_run) >= 8 * RUN:
            self.runs.extend(_pack(np.frombuffer(self.open_run[: 8 * RUN])))
            del self.open_run[: 8 * RUN]

    def scores(self) -> Floats:
        runs = [run["values"][run["codes"]] for run in self.runs.rows(PACKED_RUN)]
        return np.concatenate([*runs, np.frombuffer(self.open_run)])


def _pack(run: Floats) -> np.ndarray[tuple[int], np.dtype[np.void]]:
    distinct, which, counts = np.unique(run, return_inverse=True, return_counts=True)
    packed = np.zeros(1, PACKED_RUN)
    if len(distinct) <= 256:
        packed["values"][0, : len(distinct)], packed["codes"] = distinct, which
    else:
        packed["values"] = np.sort(run)[(2 * np.arange(256) + 1) * RUN // 512]
        packed["codes"] = ((2 * counts.cumsum() - counts) * 128 // RUN)[which]
    return packed
