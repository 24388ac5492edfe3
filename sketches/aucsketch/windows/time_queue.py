"""A priority queue of pairs, oldest first, that works on whole arrays."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Floats
from aucsketch.windows.block import Moment

_FAN_IN = 4


class Run(NamedTuple):
    moment: NDArray[np.complex128]
    """Time + number * 1j, ascending. NumPy orders complex numbers as Python orders tuples."""
    label: NDArray[Any]
    score: Floats


class TimeQueue:
    """A few sorted runs. Those of like length are merged, so a pair is moved O(log n) times, at array speed."""

    __slots__ = ("_runs", "earliest", "size")

    def __init__(self) -> None:
        self._runs: list[Run] = []
        self.size = 0
        self.earliest = math.inf
        """The time of the oldest pair."""

    def push(self, time: Floats, number: Floats, label: NDArray[Any], score: Floats) -> None:
        if not len(time):
            return
        moment = as_complex(time, number)
        self.size += len(time)
        self.earliest = min(self.earliest, float(time[time.argmin()]))

        runs = self._runs
        runs.append(Run(moment, label, score))
        first, behind = len(runs) - 1, 0
        for index in reversed(range(len(runs))):
            behind += len(runs[index].moment)
            if behind >= _FAN_IN * len(runs[index].moment):
                first = index
        moment, label, score = (np.concatenate(column) for column in zip(*runs[first:], strict=True))
        del runs[first:]
        order = moment.argsort(kind="stable")  # Timsort, which only has to merge what is sorted already.
        runs.append(Run(moment[order], label[order], score[order]))

    def pop_through(self, last: Moment) -> list[Run]:
        """Remove and return the pairs up to and including a moment."""
        if last[0] < self.earliest:
            return []
        bound = complex(*last)
        popped, kept = [], []
        for run in self._runs:
            count = int(run.moment.searchsorted(bound, "right"))
            if count:
                popped.append(Run(run.moment[:count], run.label[:count], run.score[:count]))
                self.size -= count
            if count < len(run.moment):
                kept.append(_rest(run, count) if count else run)
        self._runs = kept
        self.earliest = min([run.moment.item(0).real for run in kept], default=math.inf)
        return popped

    def discard(self, time: Floats, number: Floats) -> None:
        """Remove those of these pairs that the queue has. Only the runs that had one are copied."""
        unwanted, kept = as_complex(time, number), []
        for run in self._runs:
            rows = run.moment.searchsorted(unwanted).clip(max=len(run.moment) - 1)
            rows = rows[run.moment[rows] == unwanted]
            self.size -= len(rows)
            if len(rows) < len(run.moment):
                kept.append(Run(*(np.delete(column, rows, axis=0) for column in run)) if len(rows) else run)
        self._runs = kept
        self.earliest = min([run.moment.item(0).real for run in kept], default=math.inf)

    def nth(self, count: int) -> Moment:
        """The moment through which exactly `count` pairs lie."""
        heads = np.concatenate([run.moment[:count] for run in self._runs])
        heads.sort(kind="stable")
        return heads.item(count - 1).real, heads.item(count - 1).imag


def as_complex(real: Floats, imaginary: Floats) -> NDArray[np.complex128]:
    """Two columns as one that sorts by the first and then the second. Multiplying by 1j would spoil infinities."""
    both = real.astype(np.complex128)
    both.imag = imaginary
    return both


def _rest(run: Run, start: int) -> Run:
    moment, label, score = run.moment[start:], run.label[start:], run.score[start:]
    if moment.base is not None and 2 * moment.size < moment.base.size:
        # A view would keep the memory of all that has left.
        return Run(moment.copy(), label.copy(), score.copy())
    return Run(moment, label, score)
