"""Times to Unix seconds: one at a time, which is the definition, and a column at once."""

import re
from datetime import UTC, datetime
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from aucsketch.arrays import Flags, Floats, picker
from aucsketch.cohorts.periods import from_wall
from aucwatch.decode.loops import iso_times, unix_numbers
from aucwatch.decode.numbers import finite
from aucwatch.decode.raw import Column, shown
from aucwatch.decode.validate.faults import attempt

RFC_3339 = re.compile(
    r"(?P<date>\d{4}-\d\d-\d\d)(?:[T ](?P<hour>\d\d):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>[.,]\d++)?)?"
    r" ?(?:(?P<utc>Z|UTC|GMT)|(?P<offset>[+-]\d\d(?::?[0-5]\d)?))?)?",
    re.ASCII | re.IGNORECASE,
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th|\.)?", r"[1-9]\d{3}"
# dateutil guesses at anything, so it gets only dates whose year is whole and comes first, or whose month is a word.
_ONE_MEANING = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}},? )?(?:{_YEAR}(?P<mark>[/.-])(?P<month>\d\d?)(?P=mark)\d\d?"
    rf"|{_DAY}[ /-]?{_MONTH},?[ /-]?{_YEAR}|{_MONTH} {_DAY},? {_YEAR}|{_YEAR}[ /-]{_MONTH}[ /-]\d\d?)"
    r"(?:(?:T|(?<=\d{4}):|,? )\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?: ?[ap]m)?"
    r"(?: ?(?-i:Z|UTC|GMT|[+-]\d\d(?::?[0-5]\d)?))?)?",
    re.ASCII | re.IGNORECASE,
)
_SAS_COLON = re.compile(r"(?<=\d{4}):")
"""SAS writes 01AUG2009:10:00:00."""
_NUMBER = re.compile(r"[+-]?\d++(?:[.,]\d*+)?(?:e\+?\d++)?", re.ASCII)
_ONLY_DIGITS_FORMAT = re.compile(r"(?:%[YymdjHMS])+")
_EXCEL_EPOCH = 25569
_EXCEL_DAYS = range(32_874, 73_051)
"""From 1990 to 2099."""

_DAY_AND_MONTH = re.compile(
    r"\d\d?(?P<mark>[/.-])(?P<middle>\d\d?|[a-z]{3})(?P=mark)(?P<year>\d{4}|\d\d)"
    r"(?:(?P<gap>T|,? )\d\d?:\d\d(?P<second>:\d\d)?(?P<fraction>\.\d{1,6})?(?P<half> ?[ap]m)?"
    r"(?P<offset> ?(?:Z|[+-]\d\d:?\d\d))?)?",
    re.ASCII | re.IGNORECASE,
)
_DIGIT_FORMATS = {6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 17: "%Y%m%d%H%M%S%f"}


def parse_times(cells: Column, time_format: str | None, zone: str = "UTC") -> tuple[Floats, Flags]:
    """A column of times, NaN where absent or bad, and the bad rows. Gives exactly what `parse_time` gives."""
    times = np.full(len(cells), np.nan) if time_format else iso_times(cells)
    if zone != "UTC" and (read := ~np.isnan(times)).any():
        wall = read & [type(cell) is str and _names_no_zone(cell) for cell in cells]
        times[wall] = from_wall(times[wall], zone)
    failed = np.zeros(len(cells), np.bool_)
    rest = np.flatnonzero(np.isnan(times))
    if len(rest) and not time_format:
        times[picker(rest)] = _unix_seconds(unix_numbers(cells)[picker(rest)])
        rest = np.flatnonzero(np.isnan(times))
    if len(rest):
        odd = [cells[row] for row in rest.tolist()]
        times[rest], failed[rest] = attempt(odd, partial(parse_time, time_format=time_format, zone=zone))
    return times, failed


def _names_no_zone(iso: str) -> bool:
    """For a text that `iso_times` reads."""
    return not iso[16:].strip("0123456789:.")


def _unix_seconds(number: Any) -> Floats:
    """Each unit has a range of its own, from 1973 to 2286. NaN outside them."""
    if np.all(are_seconds := (number >= 1e8) & (number < 1e10)):
        return np.asarray(number, np.float64)
    # 202603021015 is a date with a time of day, rather than a moment in 1976.
    is_milli = (number >= 1e11) & (number < 1e13) & ((number < 1.99e11) | (number >= 2.1e11))
    micro = np.where((number >= 1e17) & (number < 1e19), np.round(number / 1000), number)
    finer = np.where((micro >= 1e14) & (micro < 1e16), micro / 1e6, np.nan)
    return np.where(are_seconds, number, np.where(is_milli, number / 1000, finer))


def parse_time(cell: Any, time_format: str | None = None, zone: str = "UTC") -> float:
    """One time, or a ValueError. A format adds to the standard spellings. `zone` is for a time that names none."""
    if type(cell) not in (str, int, float):
        raise ValueError(f"time is {shown(cell)}, not a date or a number")
    text = str(cell).strip()
    number = finite(cell, "time") if not isinstance(cell, str) or _NUMBER.fullmatch(text) else None
    if time_format in ("excel", "%s"):
        if number is not None and 0 <= number < (1e6 if time_format == "excel" else 1e10):
            if time_format == "%s":
                return number
            return float(from_wall(np.array([round((number - _EXCEL_EPOCH) * 86400, 3)]), zone)[0])
    elif time_format:
        try:
            moment = datetime.strptime(text.removesuffix(".0") if number else text, time_format)
            return _seconds(moment, "UTC" if time_format.endswith(("Z", "UTC", "GMT")) else zone)
        except (ValueError, re.error):
            standard = RFC_3339.fullmatch(text) if number is None else not _ONLY_DIGITS_FORMAT.fullmatch(time_format)
            if not standard:
                raise ValueError(f"time {shown(cell)} does not match time_format {time_format!r}") from None
    if number is None:
        return _from_text(text, zone)
    if np.isnan(seconds := float(_unix_seconds(number))):
        raise ValueError(f"time {shown(cell)} is not a Unix time")
    return seconds


def _seconds(moment: datetime, zone: str) -> float:
    return moment.replace(tzinfo=moment.tzinfo or (UTC if zone == "UTC" else ZoneInfo(zone))).timestamp()


def _from_text(text: str, zone: str) -> float:
    found = RFC_3339.fullmatch(text)
    if not found and (written := _ONE_MEANING.fullmatch(text)):
        return _from_written(text, written["month"], zone)
    if not found:
        raise ValueError(f"time {shown(text)} is not an ISO date such as 2026-03-02T10:15:04Z")
    date, hour, minute, second, fraction, utc, offset = found.groups("")
    leap = second == "60"
    clock = f"{hour or '00'}:{minute or '00'}:{'59' if leap else second or '00'}"
    try:
        if hour == "24":  # Only some Python versions refuse it.
            raise ValueError("hour must be in 0..23")
        moment = datetime.fromisoformat(f"{date}T{clock}{fraction}{offset}")
    except ValueError as error:
        raise ValueError(f"time {shown(text)} does not exist: {error}") from None
    return _seconds(moment, "UTC" if utc else zone) + leap


def _from_written(text: str, month: str | None, zone: str) -> float:
    from dateutil import parser

    try:
        if month and int(month) > 12:  # dateutil would take it for the day.
            raise ValueError
        return _seconds(parser.parse(_SAS_COLON.sub(" ", text), yearfirst=bool(month)), zone)
    except (ValueError, OverflowError):
        raise ValueError(f"time {shown(text)} does not exist") from None


def formats_for(cell: Any) -> list[str]:
    """Each `time_format` that a time may well be written in, and that reads it."""
    text = str(cell).strip() if type(cell) in (str, int, float) else ""
    formats = []
    if found := _DAY_AND_MONTH.fullmatch(text):
        clock = f"{found['gap']}{'%I' if found['half'] else '%H'}:%M" if found["gap"] else ""
        for part, code in ("second", ":%S"), ("fraction", ".%f"), ("half", "%p"), ("offset", "%z"):
            clock += " " * found[part].startswith(" ") + code if found[part] else ""
        # Nobody puts the month first and writes dots.
        orders = ["db"] if found["middle"].isalpha() else ["dm"] if found["mark"] == "." else ["dm", "md"]
        year = "Y" if len(found["year"]) == 4 else "y"
        formats = [found["mark"].join(f"%{code}" for code in order + year) + clock for order in orders]
    elif re.fullmatch(r"\d{4}[/-]\d\d?", text):
        formats = [f"%Y{text[4]}%m"]
    elif (
        (digits := text.removesuffix(".0")).isdecimal() and digits[:2] in ("19", "20") and len(digits) in _DIGIT_FORMATS
    ):
        formats = [_DIGIT_FORMATS[len(digits)]]
    elif (days := re.fullmatch(r"(\d{5})(?:[.,]\d*+)?", text)) and int(days[1]) in _EXCEL_DAYS:
        formats = ["excel"]
    return [each for each in formats if reads_as_time(cell, each)]


def reads_as_time(cell: Any, time_format: str | None) -> bool:
    try:
        parse_time(cell, time_format)
    except ValueError:
        return False
    return True


def proven_formats(cells: Column) -> set[str]:
    """A day past 12 shows whether a column has the day or the month first."""
    sample = cells[:: len(cells) // 100 + 1]
    return {formats[0] for formats in map(formats_for, sample) if len(formats) == 1}


def format_advice(cell: Any, proven: set[str]) -> str:
    """How to read a time that was refused."""
    formats = formats_for(cell)
    formats = [each for each in formats if each in proven] or formats
    state = "state its format with --time-format or `time_format`"
    match formats:
        case ["excel"]:
            return f'{state}: "excel" if it is a spreadsheet\'s day number, or "%s" if it counts seconds'
        case [only]:
            return f'{state}: "{only}"'
        case [day_first, month_first]:
            return f'{state}: "{day_first}" if the day comes first, or "{month_first}" if the month does'
    return f'write ISO dates, or {state}: a strptime pattern, or "%s" for a count of seconds'
