"""One time to Unix seconds."""

import re
from datetime import UTC, datetime
from typing import Any

from aucwatch.decode.numbers import finite
from aucwatch.decode.raw import shown

RFC_3339 = re.compile(
    r"(?P<date>\d{4}-\d\d-\d\d)(?:[T ](?P<hour>\d\d):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>[.,]\d++)?)?"
    r" ?(?:Z|UTC|GMT|(?P<offset>[+-]\d\d(?::?[0-5]\d)?))?)?",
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
            standard = RFC_3339.fullmatch(text) if number is None else not _ONLY_DIGITS_FORMAT.fullmatch(time_format)
            if not standard:
                raise ValueError(f"time {shown(cell)} does not match time_format {time_format!r}") from None
    return _from_text(text) if number is None else _from_number(number, cell)


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _from_text(text: str) -> float:
    found = RFC_3339.fullmatch(text)
    if not found and (written := _ONE_MEANING.fullmatch(text)):
        return _from_written(text, written["month"])
    if not found:
        raise ValueError(
            f"time {shown(text)} is not an ISO date such as 2026-03-02T10:15:04Z; "
            'write ISO dates, or state the format with time_format, such as "%d/%m/%Y"'
        )
    date, hour, minute, second, fraction, offset = found.groups("")
    leap = second == "60"
    clock = f"{hour or '00'}:{minute or '00'}:{'59' if leap else second or '00'}"
    try:
        if hour == "24":  # Only some Python versions refuse it.
            raise ValueError("hour must be in 0..23")
        moment = datetime.fromisoformat(f"{date}T{clock}{fraction}{offset}")
    except ValueError as error:
        raise ValueError(f"time {shown(text)} does not exist: {error}") from None
    return _seconds(moment) + leap


def _from_written(text: str, month: str | None) -> float:
    from dateutil import parser

    try:
        if month and int(month) > 12:  # dateutil would take it for the day.
            raise ValueError
        return _seconds(parser.parse(_SAS_COLON.sub(" ", text), yearfirst=bool(month)))
    except (ValueError, OverflowError):
        raise ValueError(f"time {shown(text)} does not exist") from None


def is_seconds(number: Any) -> Any:
    return (number >= 1e8) & (number < 1e10)


def is_milliseconds(number: Any) -> Any:
    # 202603021015 is a date with a time of day, rather than a moment in 1976.
    return (number >= 1e11) & (number < 1e13) & ((number < 1.99e11) | (number >= 2.1e11))


def _from_number(number: float, cell: Any) -> float:
    if is_seconds(number):
        return number
    if is_milliseconds(number):
        return number / 1000
    if 1e14 <= number < 1e19:
        raise ValueError(
            f"time {shown(cell)} seems to be in microseconds or nanoseconds; write milliseconds or ISO dates"
        )
    raise ValueError(
        f"time {shown(cell)} is not Unix seconds or milliseconds; write ISO dates, or state time_format: "
        'a pattern such as "%Y%m%d", "excel" for a spreadsheet\'s day numbers, or "%s" for seconds'
    )
