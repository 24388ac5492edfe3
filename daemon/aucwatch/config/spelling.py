"""The forms in which labels and column names are compared, in the config and in events."""

import re

_WHOLE_NUMBER = re.compile(r"([+-]?\d+)[.,]0*")
_GAPS = re.compile(r"[\s_-]+")


def spelling(label: str | float | bool) -> str:
    """`1`, `1.0` and `" 1"` agree, and so do `True` and `"TRUE"`."""
    text = str(label).strip().casefold()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def plain(column: str) -> str:
    """` Model Version` is `model_version`."""
    return _GAPS.sub("_", column.lstrip("\ufeff").strip().casefold())
