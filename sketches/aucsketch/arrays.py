"""The kinds of array in use, and quick ways to pick and group their rows."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Ints = NDArray[np.int64]
Keys = NDArray[np.uint64]
Codes = NDArray[np.integer[Any]]
"""Small numbers from 0, of any width, that stand for the values of a field."""

Cell = TypeVar("Cell", bound=np.generic)


def picker(rows: Ints) -> Ints | slice:
    """Of ascending rows. An unbroken run is picked out with no copy."""
    return slice(rows[0], rows[-1] + 1) if len(rows) and rows[-1] - rows[0] + 1 == len(rows) else rows


def pick(column: NDArray[Cell], rows: slice | Flags | Ints) -> NDArray[Cell]:
    """`column[rows]`, which for row numbers takes three times as long."""
    return column[rows] if isinstance(rows, slice) or rows.dtype == np.bool_ else column.take(rows)


def either(flags: Flags, chosen: NDArray[Any] | int, otherwise: NDArray[Any] | int) -> NDArray[Any]:
    """`np.where` for whole numbers. It has no branch to mispredict, so with mixed flags it is five times as fast."""
    found: NDArray[Any] = otherwise + flags * (chosen - otherwise)
    return found


def groups(codes: NDArray[np.integer[Any]]) -> Iterator[tuple[int, Ints]]:
    """Each distinct code with the rows that hold it, in order."""
    if not len(codes):
        return
    low, high = int(codes.min()), int(codes.max())
    if low == high:
        yield low, np.arange(len(codes))
        return
    # numpy sorts 16-bit integers by radix, several times faster.
    small = (codes - low).astype(np.min_scalar_type(high - low))
    order = small.argsort(kind="stable")
    small = small.take(order)
    for start, stop in pairwise([0, *(np.flatnonzero(small[1:] != small[:-1]) + 1).tolist(), len(order)]):
        yield low + small.item(start), order[start:stop]
