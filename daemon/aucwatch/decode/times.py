"""Times to Unix seconds."""

import re
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np

from aucsketch.arrays import Flags, Floats
from aucwatch.decode.draft import Cells, shown
from aucwatch.decode.faults import attempt
from aucwatch.decode.numbers import finite

_RFC_3339 = re.compile(
    r"(?P<date>\d{4}-\d\d-\d\d)(?:[T ](?P<clock>\d\d:\d\d)(?::(?P<second>\d\d)(?P<fraction>[.,]\d++)?)?"
    r" ?(?:Z|UTC|GMT|(?P<offset>[+-]\d\d(?::?[0-5]\d)?))?)?",
    re.ASCII | re.IGNORECASE,
)
_NUMBER = re.compile(r"[+-]?\d++(?:[.,]\d*+)?(?:e\+?\d++)?", re.ASCII)
_ONLY_DIGITS_FORMAT = re.compile(r"(?:%[YymdjHMS])+")
_EXCEL_EPOCH = 25569
_FEW = 24
"""Below this many cells, numpy costs more than it saves."""


def parse_time(cell: Any, time_format: str | None = None) -> float:
    """One time, or a ValueError that says how to mend it. A format adds to the standard spellings."""
    if type(cell) not in (str, int, float):
        raise ValueError(f"time is {shown(cell)}, not a date or a number")
    text = str(cell).strip()
    number = finite(cell, "time") if not isinstance(cell, str) or _NUMBER.fullmatch(text) else None
    if time_format in ("excel", "%s"):
        if number is not None and 0 <= number < (1e6 if time_format == "excel" else 1e10):
            return round((number - _EXCEL_EPOCH) * 86400, 3) if time_format == "excel" else number
    elif time_format:
        try:
            return _seconds(datetime.strptime(text.removesuffix(".0") if number else text, time_format))
        except (ValueError, re.error):
            standard = _RFC_3339.fullmatch(text) if number is None else not _ONLY_DIGITS_FORMAT.fullmatch(time_format)
            if not standard:
                raise ValueError(f"time {shown(cell)} does not match time_format {time_format!r}") from None
    return _from_text(text) if number is None else _from_number(number, cell)


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _from_text(text: str) -> float:
    found = _RFC_3339.fullmatch(text)
    if not found:
        raise ValueError(
            f"time {shown(text)} is not an ISO date such as 2026-03-02T10:15:04Z; "
            'write ISO dates, or state the format with time_format, such as "%d/%m/%Y"'
        )
    date, clock, second, fraction, offset = found.groups("")
    leap = second == "60"
    try:
        moment = datetime.fromisoformat(
            f"{date}T{clock or '00:00'}:{'59' if leap else second or '00'}{fraction}{offset}"
        )
    except ValueError as error:
        raise ValueError(f"time {shown(text)} does not exist: {error}") from None
    return _seconds(moment) + leap


def _is_seconds(number: Any) -> Any:
    return (number >= 1e8) & (number < 1e10)


def _is_milliseconds(number: Any) -> Any:
    # 202603021015 is a date with a time of day, rather than a moment in 1976.
    return (number >= 1e11) & (number < 1e13) & ((number < 1.99e11) | (number >= 2.1e11))


def _from_number(number: float, cell: Any) -> float:
    if _is_seconds(number):
        return number
    if _is_milliseconds(number):
        return number / 1000
    raise ValueError(
        f"time {shown(cell)} is not Unix seconds or milliseconds; write ISO dates, or state time_format: "
        'a pattern such as "%Y%m%d", "excel" for a spreadsheet\'s day numbers, or "%s" for seconds'
    )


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
        known: dict[str, float] = {}
        parse = partial(parse_time, time_format=time_format)

        def parse_once(cell: Any) -> float:
            if not isinstance(cell, str):
                return parse(cell)
            if cell not in known:
                known[cell] = parse(cell)
            return known[cell]

        times[rest], failed[rest] = attempt(cells, parse_once)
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
    return np.where(_is_seconds(numbers), numbers, np.where(_is_milliseconds(numbers), numbers / 1000, np.nan))


def _same_length(rows: Any) -> Floats:
    """Read the rows of characters that have digits where the middle row has digits, and agree with it elsewhere."""
    sample = rows[len(rows) // 2]
    text = sample[:-1].tobytes().decode()
    found = _RFC_3339.fullmatch(text)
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
    for start, unit, limit in ((11, 3600, 24), (14, 60, 60), (17, 1, 60))[
        : 3 if found["second"] else 2 if found["clock"] else 0
    ]:
        good &= (value := number(start)) < limit
        seconds += value * unit
    if offset := found["offset"]:
        hours, minutes = number(found.start("offset") + 1), number(found.end() - 2) if len(offset) > 3 else 0
        good &= (hours < 24) & (minutes < 60)
        seconds -= (hours * 3600 + minutes * 60) * (-1 if offset[0] == "-" else 1)
    if not found["fraction"]:
        return np.where(good, seconds, np.nan)
    places = min(len(found["fraction"]) - 1, 6)
    return np.where(good, (seconds * 10**places + number(20, places)) / 10**places, np.nan)


_MONTH_STARTS = np.arange("1900-01", "2200-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int64)
