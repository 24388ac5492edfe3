"""JSON text to Python values, for the events that need a closer look."""

import json
import re
from collections.abc import Callable
from typing import Any

import msgspec

_ONLY_PYTHON_READS = re.compile(rb"NaN|Infinity|[\x80-\xff]|\\u[dD][89a-fA-F]|(?<!\d)\d{300}|\d[eE]\+?\d{3}")
_lenient = json.JSONDecoder(parse_int=lambda digits: int(digits) if len(digits) < 300 else float(digits))
_strict = msgspec.json.Decoder()


def load_all(text: bytes) -> list[Any]:
    """The JSON values in a text, or a ValueError that says what is wrong with it."""
    return _load(text, _strict.decode_lines)


def event_in(text: bytes) -> dict[str, Any]:
    """The first value of a text, or nothing if that is no object."""
    try:
        values = load_all(text)
    except ValueError:
        return {}
    return values[0] if values and isinstance(values[0], dict) else {}


def load_one(text: bytes) -> Any:
    """The same for a text that may hold only one. What follows it is refused unread."""
    try:
        return _load(text, lambda whole: [_strict.decode(whole)])[0]
    except ValueError as error:
        if str(error).startswith(("not valid JSON: trailing characters", "not valid JSON: Extra data")):
            raise ValueError("the body has several JSON values; send one response in each request") from None
        raise


def _load(text: bytes, decode: Callable[[bytes], list[Any]]) -> list[Any]:
    try:
        try:
            return decode(text)
        except (msgspec.DecodeError, UnicodeDecodeError):
            # Python writes NaN and Infinity, which are not JSON. They and broken text matter only in a field that is
            # read, and then the message should name the field.
            if not _ONLY_PYTHON_READS.search(text):
                raise
            return [_lenient.decode(text.decode(errors="surrogateescape"))]
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    except (msgspec.DecodeError, json.JSONDecodeError) as error:
        cause = str(error).removeprefix("JSON is malformed: ").replace("Input data was truncated", "it is cut short")
        raise ValueError(f"not valid JSON: {cause}") from None
