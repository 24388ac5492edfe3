"""A column of times to Unix seconds, by arithmetic on all their digits at once."""

import re
from functools import partial
from typing import Any

import numpy as np

from aucsketch.arrays import Flags, Floats
from aucwatch.decode.draft import Cells
from aucwatch.decode.faults import attempt
from aucwatch.decode.times import RFC_3339, is_milliseconds, is_seconds, parse_time

_MONTH_STARTS = np.arange("1900-01", "2200-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int64)
_FEW = 24
"""Below this many cells, numpy costs more than it saves."""


def parse_times(cells: Cells, time_format: str | None) -> tuple[Floats, Flags]:
    """A column of times, NaN where absent or bad, and the bad rows. Gives exactly what `parse_time` gives."""
    times = np.full(len(cells), np.nan)
    failed = np.zeros(len(cells), np.bool_)
    rest = np.arange(len(cells))
    if len(cells) >= _FEW and not time_format:
        times = _quickly(cells)
        rest = np.flatnonzero(np.isnan(times))
        cells = [cells[row] for row in rest.tolist()]
    if cells:
        times[rest], failed[rest] = attempt(cells, partial(parse_time, time_format=time_format))
    return times, failed


def _quickly(cells: Cells) -> Floats:
    """The times that are regular enough to be read together. All others are NaN."""
    times = np.full(len(cells), np.nan)
    try:
        text = "\n".join(cells)
    except TypeError:
        kinds = set(map(type, cells))
        if str in kinds:
            times = _quickly([cell if type(cell) is str else "" for cell in cells])
        if kinds <= {int, float}:
            return _from_numbers(cells)
        if kinds & {int, float}:
            times = np.fmax(times, _from_numbers([cell if type(cell) in (int, float) else 0 for cell in cells]))
        return times

    data = np.frombuffer(f"{text}\n".encode("ascii", "replace"), np.uint8)
    width = len(cells[0]) + 1
    breaks = data == ord("\n")
    if np.count_nonzero(breaks) != len(cells):
        return times
    if len(data) == width * len(cells) and breaks[width - 1 :: width].all():
        return _same_length(data.reshape(-1, width))
    ends = np.flatnonzero(breaks) + 1
    widths = np.diff(ends, prepend=0)
    for width in np.flatnonzero(np.bincount(np.minimum(widths, 48))[:48] >= _FEW).tolist():
        rows = np.flatnonzero(widths == width)
        times[rows] = _same_length(np.lib.stride_tricks.sliding_window_view(data, width)[ends[rows] - width])
    return times


def _from_numbers(cells: Any) -> Floats:
    try:
        numbers = np.array(cells, np.float64)
    except OverflowError:
        return np.full(len(cells), np.nan)
    return np.where(is_seconds(numbers), numbers, np.where(is_milliseconds(numbers), numbers / 1000, np.nan))


def _same_length(rows: Any) -> Floats:
    """Read the rows of characters that have digits where the middle row has digits, and agree with it elsewhere."""
    sample = rows[len(rows) // 2]
    text = sample[:-1].tobytes().decode()
    found = RFC_3339.fullmatch(text)
    if not found and not re.fullmatch(r"\d{9,13}(\.\d{1,9})?", text):
        return np.full(len(rows), np.nan)
    is_digit = (sample >= ord("0")) & (sample <= ord("9"))
    digits = np.ascontiguousarray(rows.T) - np.where(is_digit, np.uint8(ord("0")), sample)[:, None]
    good = (digits <= np.where(is_digit, np.uint8(9), np.uint8(0))[:, None]).all(axis=0)
    if not found:
        numbers = np.zeros(len(rows))
        numbers[good] = list(map(float, rows[good].tobytes().split()))
        return _from_numbers(numbers)

    def number(start: int, length: int = 2) -> Any:
        value = digits[start].astype(np.int32)
        for place in range(start + 1, start + length):
            value = value * 10 + digits[place]
        return value

    year, month, day = number(0, 4), number(5), number(8)
    good &= (year >= 1900) & (year < 2200) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(good, (year - 1900) * 12 + month - 1, 0)
    days = _MONTH_STARTS[months] + (day - 1)
    good &= days < _MONTH_STARTS[months + 1]
    seconds = days * 86400
    for part, unit, limit in (("hour", 3600, 24), ("minute", 60, 60), ("second", 1, 60)):
        if not found[part]:
            break
        good &= (value := number(found.start(part))) < limit
        seconds += value * unit
    if offset := found["offset"]:
        hours, minutes = number(found.start("offset") + 1), number(found.end() - 2) if len(offset) > 3 else 0
        good &= (hours < 24) & (minutes < 60)
        seconds -= (hours * 3600 + minutes * 60) * (-1 if offset[0] == "-" else 1)
    if not found["fraction"]:
        return np.where(good, seconds, np.nan)
    places = min(len(found["fraction"]) - 1, 6)
    return np.where(good, (seconds * 10**places + number(20, places)) / 10**places, np.nan)
