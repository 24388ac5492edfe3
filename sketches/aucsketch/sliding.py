"""The exact AUC of the last N labelled scores."""

import math
import operator
from array import array
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aucsketch import core
from aucsketch.arrays import Flags, Floats
from aucsketch.core.contract import MAX_PAIRS

_LABELS = {0: False, 1: True}


class SlidingAUC:
    """The area under the ROC curve of the last `size` pairs: exact, with ties counting half.

    An update costs O(log size) and a reading O(1). Memory follows the pairs held, not `size`. A refused update
    changes nothing. Threads that share a window need a lock around it.

    >>> window = SlidingAUC(size=4)
    >>> window.update(True, 0.9)
    >>> window.auc is None
    True
    >>> window.update_many([0, 1, 0], [0.8, 0.7, 0.1])
    >>> window.auc, window.gini
    (0.75, 0.5)
    """

    def __init__(self, size: int) -> None:
        if isinstance(size, bool) or not hasattr(size, "__index__"):
            raise TypeError(f"size must be a whole number of pairs, not {size!r}")
        if not 1 <= size <= MAX_PAIRS:
            raise ValueError(f"size must be from 1 to {MAX_PAIRS:,}, not {size}")
        self._size = operator.index(size)
        self._core = core.new_core()
        # The pairs in arrival order. Those before `_head` have left, and are cleared away in bulk.
        self._labels = array("B")
        self._scores = array("d")
        self._head = 0

    @property
    def size(self) -> int:
        return self._size

    @property
    def positives(self) -> int:
        return self._core.positives

    @property
    def negatives(self) -> int:
        return self._core.negatives

    @property
    def auc(self) -> float | None:
        """None until the window holds both classes."""
        return self._core.auc

    @property
    def gini(self) -> float | None:
        """2 x AUC - 1."""
        auc = self._core.auc
        return None if auc is None else 2 * auc - 1

    def __len__(self) -> int:
        return len(self._scores) - self._head

    def __repr__(self) -> str:
        return f"<SlidingAUC of {len(self)}/{self._size} pairs, auc={self.auc}>"

    def update(self, label: bool | float, score: float) -> None:
        """Add a pair, and drop the oldest if the window was full. A label is true, false, 1 or 0."""
        label, score = _label(label, "label"), _score(score, "score")
        head = self._head
        if len(self._scores) - head == self._size:
            self._core.remove(self._labels[head] == 1, self._scores[head])
            self._forget(1)
        self._core.add(label, score)
        self._labels.append(label)
        self._scores.append(score)

    def update_many(self, labels: ArrayLike, scores: ArrayLike) -> None:
        """`update` with each pair of two arrays or sequences in turn, but several times as fast."""
        flags, numbers = _labels(labels), _scores(scores)
        if len(flags) != len(numbers):
            raise ValueError(f"got {len(flags)} labels and {len(numbers)} scores")
        flags, numbers = flags[-self._size :], numbers[-self._size :]
        held = len(self)
        leaving = max(held + len(flags) - self._size, 0)
        if leaving == held:
            self._core = core.new_core()
            self._core.add_many(flags, numbers)
        else:
            self._core.slide(*self._oldest(leaving), flags, numbers)
        self._forget(leaving)
        self._labels.frombytes(flags.tobytes())
        self._scores.frombytes(numbers.tobytes())

    def __getstate__(self) -> dict[str, Any]:
        """Plain values, so that a pickle opens with either core."""
        labels, scores = self._oldest(len(self))
        return {"size": self._size, "labels": labels.tobytes(), "scores": scores.astype("<f8").tobytes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        SlidingAUC.__init__(self, state["size"])
        self.update_many(np.frombuffer(state["labels"], np.bool_), np.frombuffer(state["scores"], "<f8"))

    def _discard(self, label: bool, score: float) -> None:
        """Take out the newest pair like this one, if any is held. O(size)."""
        labels, scores = self._oldest(len(self))
        for row in np.flatnonzero((labels == label) & (scores == score))[-1:]:
            self._core.remove(label, score)
            del self._labels[self._head + row], self._scores[self._head + row]

    def _oldest(self, count: int) -> tuple[Flags, Floats]:
        rows = slice(self._head, self._head + count)
        return np.frombuffer(self._labels[rows], np.bool_), np.frombuffer(self._scores[rows])

    def _forget(self, count: int) -> None:
        self._head += count
        if self._head > self._size >> 3:
            del self._labels[: self._head], self._scores[: self._head]
            self._head = 0


def _label(value: Any, name: str) -> bool:
    try:
        return _LABELS[value]
    except (KeyError, TypeError):
        raise ValueError(f"{name} is {value!r}; a label must be true, false, 1 or 0") from None


def _score(value: Any, name: str) -> float:
    try:
        if math.isfinite(value):
            return float(value)
    except (TypeError, OverflowError):
        pass
    raise ValueError(f"{name} is {value!r}; a score must be a finite number")


def _labels(values: ArrayLike) -> Flags:
    column = _column(values, "labels")
    if column.dtype.kind == "b":
        return column
    if column.dtype.kind in "iuf":
        flags: Flags = column == 1
        if (flags == column).all():
            return flags
    return np.array([_label(value, f"labels[{row}]") for row, value in _as_given(values)], np.bool_)


def _scores(values: ArrayLike) -> Floats:
    column = _column(values, "scores")
    if column.dtype.kind in "biuf":
        numbers = column.astype(np.float64, copy=not column.flags.aligned)
        if np.count_nonzero(np.isfinite(numbers)) == len(numbers):
            return numbers
    return np.array([_score(value, f"scores[{row}]") for row, value in _as_given(values)], np.float64)


def _column(values: ArrayLike, name: str) -> NDArray[Any]:
    column = np.asarray(values)
    if column.ndim != 1:
        raise ValueError(f"{name} must be a one-dimensional array or sequence, not one of shape {column.shape}")
    if column.dtype.kind in "mM":
        raise ValueError(f"{name} must be numbers, not times")
    # A plain array would show the values under the mask.
    if column is not values and isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name}[{np.argmax(values.mask)}] is masked; leave that pair out")
    return column


def _as_given(values: ArrayLike) -> "enumerate[Any]":
    """Each value with its own type: left to itself, NumPy turns all of them into text if one is."""
    return enumerate(np.asarray(values, object))
