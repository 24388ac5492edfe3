"""A column of times to Unix seconds."""

import re
from functools import partial

import numpy as np

from aucsketch.arrays import Flags, Floats
from aucwatch.decode.loops import iso_times, numbers_in, plain_decimals, types_in
from aucwatch.decode.raw import Column
from aucwatch.decode.validate.faults import attempt
from aucwatch.decode.validate.times import is_milliseconds, is_seconds, parse_time

_UNIX_TEXT = re.compile(r"\d{9,13}(?:\.\d++)?", re.ASCII)


def parse_times(cells: Column, time_format: str | None) -> tuple[Floats, Flags]:
    """A column of times, NaN where absent or bad, and the bad rows. Gives exactly what `parse_time` gives."""
    times = np.full(len(cells), np.nan) if time_format else iso_times(cells)
    failed = np.zeros(len(cells), np.bool_)
    rest = np.flatnonzero(np.isnan(times))
    if len(rest) and not time_format:
        times[rest] = _unix_times(cells if len(rest) == len(cells) else [cells[row] for row in rest.tolist()])
        rest = np.flatnonzero(np.isnan(times))
    if len(rest):
        odd = [cells[row] for row in rest.tolist()]
        times[rest], failed[rest] = attempt(odd, partial(parse_time, time_format=time_format))
    return times, failed


def _unix_times(cells: Column) -> Floats:
    """NaN for all but plain Unix seconds and milliseconds."""
    if str in types_in(cells):
        cells, rest = plain_decimals(list(cells))
        for row in rest:
            if type(cell := cells[row]) is str and _UNIX_TEXT.fullmatch(cell):
                cells[row] = float(cell)
    numbers, _, _ = numbers_in(cells)
    return np.where(is_seconds(numbers), numbers, np.where(is_milliseconds(numbers), numbers / 1000, np.nan))
