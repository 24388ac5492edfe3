"""Loops over every cell. `_loops.pyx` has them compiled; these serve where there was no compiler."""

from typing import Any

import numpy as np
from msgspec.structs import astuple

from aucsketch.arrays import Floats


class _Plain:
    @staticmethod
    def count_lines(text: bytes) -> int:
        return text.count(b"\n")

    @staticmethod
    def transpose(rows: list[Any]) -> list[list[Any] | None]:
        """Structs of one type to a list for each field, or None for a field that is None throughout."""
        columns = map(list, zip(*map(astuple, rows), strict=True))
        return [cells if cells.count(None) < len(cells) else None for cells in columns]

    @staticmethod
    def iso_times(cells: list[Any]) -> Floats:
        """For each cell, either exactly what `parse_time` gives or NaN, which leaves the cell to it."""
        return np.full(len(cells), np.nan)


try:
    from aucwatch.decode._loops import count_lines, iso_times, transpose
except ImportError:
    count_lines, iso_times, transpose = _Plain.count_lines, _Plain.iso_times, _Plain.transpose

__all__ = ["count_lines", "iso_times", "transpose"]
