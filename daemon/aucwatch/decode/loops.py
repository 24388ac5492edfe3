"""Loops over every cell. `_loops.pyx` has them compiled; these serve where there was no compiler."""

import sys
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
    def numbers_in(cells: list[Any]) -> tuple[Floats, int, int]:
        """The finite numbers, with NaN for the rest; how many cells are numbers; and how many are other values."""
        typed = [cell if type(cell) in (int, float) else None for cell in cells]
        gaps = typed.count(None)
        finite = [cell if cell is not None and abs(cell) <= sys.float_info.max else None for cell in typed]
        return np.array(finite, np.float64), len(cells) - gaps, gaps - cells.count(None)

    @staticmethod
    def iso_times(cells: list[Any]) -> Floats:
        """For each cell, either exactly what `parse_time` gives or NaN, which leaves the cell to it."""
        return np.full(len(cells), np.nan)


try:
    from aucwatch.decode._loops import count_lines, iso_times, numbers_in, transpose
except ImportError:
    count_lines, iso_times, transpose = _Plain.count_lines, _Plain.iso_times, _Plain.transpose
    numbers_in = _Plain.numbers_in

__all__ = ["count_lines", "iso_times", "numbers_in", "transpose"]
