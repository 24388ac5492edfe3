"""Loops over every cell. `_loops.pyx` has them compiled; these serve where there was no compiler."""

import re
import sys
from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from aucsketch.arrays import Floats

_DECIMAL = re.compile(r"-?(?:\d{1,15}|(?=.{2,16}\Z)\d*\.\d*)", re.ASCII)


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
    def plain_decimals(cells: list[Any]) -> tuple[list[Any], list[int]]:
        """The cells, with a float for each text like -12.5 that has at most 15 digits; and the rows of the rest."""
        read = [float(cell) if type(cell) is str and _DECIMAL.fullmatch(cell) else cell for cell in cells]
        return read, [row for row, cell in enumerate(cells) if read[row] is cell]

    @staticmethod
    def encode(cells: list[Any]) -> tuple[list[Any], NDArray[np.int32]]:
        """The distinct values, and each cell's place among them. A TypeError if one cannot be hashed."""
        places: defaultdict[Any, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))
        return list(places), codes

    @staticmethod
    def iso_times(cells: list[Any]) -> Floats:
        """For each cell, either exactly what `parse_time` gives or NaN, which leaves the cell to it."""
        return np.full(len(cells), np.nan)


try:
    from aucwatch.decode._loops import count_lines, encode, iso_times, numbers_in, plain_decimals, transpose
except ImportError:
    count_lines, iso_times, transpose = _Plain.count_lines, _Plain.iso_times, _Plain.transpose
    encode, numbers_in, plain_decimals = _Plain.encode, _Plain.numbers_in, _Plain.plain_decimals

__all__ = ["count_lines", "encode", "iso_times", "numbers_in", "plain_decimals", "transpose"]
