"""Loops over every cell. `_loops.pyx` has them compiled; these serve where there was no compiler.

A column is a list or, from a compiled scanner, a sequence that makes objects of its cells only when asked.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, count, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from aucsketch.arrays import Floats, Ints

_DECIMAL = re.compile(r"-?(?:\d{1,15}|(?=.{2,16}\Z)\d*\.\d*)", re.ASCII)
_UNIX_TEXT = re.compile(r"\d{9,19}(?:\.\d++)?", re.ASCII)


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
    def numbers_in(cells: Sequence[Any]) -> tuple[Floats, int, int]:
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
    def encode(cells: Sequence[Any]) -> tuple[list[Any], NDArray[np.int32]]:
        """The distinct values, and each cell's place among them. A TypeError if one cannot be hashed."""
        places: defaultdict[Any, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))
        return list(places), codes

    @staticmethod
    def iso_times(cells: Sequence[Any]) -> Floats:
        """For each cell, either exactly what `parse_time` gives or NaN, which leaves the cell to it."""
        return np.full(len(cells), np.nan)

    @staticmethod
    def unix_numbers(cells: Sequence[Any]) -> Floats:
        """As `numbers_in`, with some texts of nine digits or more, and at most a point, read as `float` reads them."""
        return _Plain.numbers_in([float(c) if type(c) is str and _UNIX_TEXT.fullmatch(c) else c for c in cells])[0]

    @staticmethod
    def utf8_lines(cells: Sequence[Any]) -> bytes | None:
        """Texts, integers and gaps, each with a newline after it. None leaves the cells to the caller."""
        return None

    @staticmethod
    def wrap_numbers(numbers: NDArray[Any]) -> Sequence[Any]:
        """A column of floats, or of integers that fit in 63 bits and a sign."""
        return numbers.tolist()  # type: ignore[no-any-return]

    @staticmethod
    def wrap_texts(data: bytes, edges: Ints) -> Sequence[Any]:
        """A column of the texts between each two edges. They must be sound UTF-8."""
        return [data[start:end].decode() for start, end in pairwise(edges.tolist())]

    @staticmethod
    def types_in(cells: Sequence[Any]) -> set[type]:
        return set(map(type, cells))

    @staticmethod
    def concat(parts: list[Sequence[Any]]) -> Sequence[Any]:
        return list(chain.from_iterable(parts))

    @staticmethod
    def scan_json(
        data: bytes, start: int, keys: list[bytes], core: list[int], complete: int, limit: int
    ) -> tuple[int, int, list[Sequence[Any] | None]]:
        """Read lines of one object each, up to any line; the caller reads the rest in its slower way.

        Gives where it stopped, how many lines that is, and for each key its column, or None if no line has it.
        `core` has the places of three keys. Those that a line has are the bits of a number n, and the line is read
        only if bit n of `complete` is set, and it has at most `limit` bytes.
        """
        return start, 0, []

    @staticmethod
    def scan_csv(
        data: bytes,
        start: int,
        delimiter: int,
        roles: list[tuple[str, Iterable[str]] | None],
        anchor: int,
        names: Iterable[str],
        points: bool,
        limit: int,
    ) -> tuple[int, int, dict[int, Sequence[Any]]]:
        """The same for CSV rows, with a column for each place that has a role.

        A role is `text`, `number` or `either`, with the spellings of a gap. A gap is "" in the first, and
        None in the others. A row is not read if its cell at `anchor` is one of `names`, in any case, or if a number
        in it is not whole and there is no `points`.
        """
        return start, 0, {}


concat, count_lines, encode, iso_times = _Plain.concat, _Plain.count_lines, _Plain.encode, _Plain.iso_times
numbers_in, plain_decimals, transpose = _Plain.numbers_in, _Plain.plain_decimals, _Plain.transpose
scan_csv, scan_json, types_in, unix_numbers = _Plain.scan_csv, _Plain.scan_json, _Plain.types_in, _Plain.unix_numbers
utf8_lines, wrap_numbers, wrap_texts = _Plain.utf8_lines, _Plain.wrap_numbers, _Plain.wrap_texts
if not TYPE_CHECKING:
    with suppress(ImportError):
        from aucwatch.decode._loops import *  # noqa: F403
