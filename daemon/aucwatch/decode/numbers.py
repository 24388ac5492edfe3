"""Numbers, typed or as people write them."""

import math
import re
from typing import Any

from aucwatch.decode.raw import Invalid, shown

NULLS = frozenset(["NULL", "null", "Null", "\\N", "#N/A", "N/A", "n/a", "<NA>", "(null)"])
# NA is also Namibia and North America, so these stay as they are in a segment.
MISSING = NULLS | {"NA", "na", "None", "none", "NaN", "nan", "NAN", "NaT", "nil", "-", "?", "."}

_PLAIN = re.compile(r"[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?|nan|inf|infinity)", re.ASCII | re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,' \u00a0\u202f\u2019])\d{3}(?:\1\d{3})*+(?:(?!\1)[.,]\d*+)?")
EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
"""1,234 and 1.234: a decimal mark in one country, and a thousands mark in the next."""
_WITH_MARK = re.compile(r"[+-]?[\d.,]*([.,])\d++(?:[eE][+-]?\d++)? ?%?")


def decimal_mark(text: str) -> str:
    """The decimal mark that a number proves its file to have, if any."""
    found = _WITH_MARK.fullmatch(text) if len(text) < 40 and not EITHER_WAY.fullmatch(text) else None
    return found[1] if found and text.count(found[1]) == 1 else ""


def _from_text(text: str, field: str) -> float:
    digits = text.strip().replace("\u2212", "-")
    percent = digits.endswith("%")
    digits = digits.removesuffix("%").rstrip()
    if EITHER_WAY.fullmatch(digits):
        if "," in digits and not percent:
            raise ValueError(
                f"{field} {shown(text)} is ambiguous: the comma may mark decimals or thousands; "
                "write numbers with a decimal point and no thousands mark"
            )
    elif grouped := _GROUPED.fullmatch(digits):
        digits = digits.replace(grouped[1], "")
    digits = digits.replace(",", ".") + ("e-2" if percent else "")
    if not _PLAIN.fullmatch(digits):
        raise ValueError(f"{field} {shown(text)} is not a number")
    return float(digits)


def finite(cell: Any, field: str) -> float:
    """A cell as a finite number, or a ValueError that says why not."""
    if isinstance(cell, Invalid):
        raise ValueError(cell.message)
    if isinstance(cell, str):
        value = _from_text(cell, field)
    elif type(cell) in (int, float):
        try:
            value = float(cell)
        except OverflowError:
            value = math.inf
    else:
        raise ValueError(f"{field} is {'null' if cell is None else shown(cell)}, not a number")
    if math.isfinite(value):
        return value
    raise ValueError(
        f"{field} is NaN" if math.isnan(value) else f"{field} is infinite, or too large for a 64-bit float"
    )


def number_or_nan(cell: Any) -> float:
    try:
        return math.nan if cell is None else finite(cell, "")
    except ValueError:
        return math.nan
