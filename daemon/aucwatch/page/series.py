"""The past of one window, in a bounded number of points."""

import math
import struct
from typing import Any, NamedTuple

import numpy as np

from aucwatch.config.model import MINUTE

_RECENT = 10 * MINUTE
"""In a live series, points younger than this are about evenly spaced. Beyond it, gaps grow with age."""


class Point(NamedTuple):
    """What is unknown or undefined is NaN."""

    time: float
    pairs: int
    """How many the stream has had."""
    auc: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    estimated: bool = False
    """Whether the interval is an estimate. The AUC never is."""


_FORMATS = "dqfff?"
_PACKED = struct.Struct(f"<{_FORMATS}")
_ROW = np.dtype([(name, f"<{code}") for name, code in zip(Point._fields, _FORMATS, strict=True)])


class Series:
    """Points are packed, as thousands of windows each have one of these."""

    __slots__ = ("packed",)

    def __init__(self, packed: bytes = b"") -> None:
        """`packed` is stored as it is, so its layout must stay."""
        if len(packed) % _PACKED.size:
            raise ValueError("these are not whole points")
        self.packed = packed

    def __len__(self) -> int:
        return len(self.packed) // _PACKED.size

    def add(self, point: Point) -> None:
        self.packed += _PACKED.pack(*point)

    def hold_until(self, time: float) -> None:
        """Repeat the last point at a later time, so that a quiet spell is drawn flat."""
        self.add(Point(*_PACKED.unpack(self.packed[-_PACKED.size :]))._replace(time=time))

    def thin(self, most: int, live: bool) -> None:
        """Cut the axis into stretches, and keep the worst and best point of each, so that no dip is lost."""
        rows = np.frombuffer(self.packed, _ROW)
        place = -np.log1p(np.maximum(rows["time"][-1] - rows["time"], 0) / _RECENT) if live else rows["pairs"]
        stretches = most // 3
        stretch = np.linspace(place.min(), place.max(), stretches, endpoint=False).searchsorted(place, "right")
        # NaN sorts last, so a stretch in which the AUC was undefined keeps its gap.
        order = np.lexsort((rows["auc"], stretch))
        worst = np.flatnonzero(np.diff(stretch[order], prepend=-1))
        kept = np.concatenate([order[worst], order[worst - 1], [0, len(rows) - 1]])
        self.packed = rows[np.unique(kept)].tobytes()

    def columns(self, present: Point | None = None) -> dict[str, Any]:
        """The points and the present one, by field."""
        rows = np.frombuffer(self.packed + (_PACKED.pack(*present) if present else b""), _ROW)
        columns = {name: rows[name].astype(float).round(4).tolist() for name in ("auc", "lower", "upper")}
        return columns | {
            "time": rows["time"].round(1).tolist(),
            "pairs": rows["pairs"].tolist(),
            "estimated": rows["estimated"].astype(int).tolist(),
        }
