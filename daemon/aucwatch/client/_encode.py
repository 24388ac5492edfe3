"""One event as one line of JSON, from whatever a model server has in hand."""

import re
from enum import Enum
from typing import Any
from uuid import UUID

import msgspec

MAX_LINE_BYTES = 2**20
PLAIN = frozenset({str, float, int, bool, list, UUID, type(None)})
"""Types that need no call to `plain`."""

_MUST_HAVE_A_VALUE = ("score", "label", "id", "time", "weight")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(?:\.0+)?(?:Z|\+00(?::00)?)?")


def plain(value: Any) -> Any:
    """A value as it is to be sent. Arrays and scalars are known by `tolist`, so that numpy need not be imported."""
    kind = type(value)
    if issubclass(kind, float):
        return float(value)
    try:
        if kind.__name__ == "float32":
            return float(str(value))  # Widened as it is, 0.7 would be 0.699999988 and below a threshold of 0.7.
        found = value.tobytes() if kind is memoryview else value.tolist()
    except AttributeError:
        return _without_tolist(value)
    while type(found) is list:
        if len(found) != 1:
            return found
        found = found[0]  # What a model returns for a batch of one row.
    if type(found) is float and getattr(getattr(value, "dtype", None), "char", None) == "f":
        return float(str(value.dtype.type(found)))
    if type(found) is kind:
        return float(value)  # A long double has no Python twin.
    if type(found) is int and getattr(getattr(value, "dtype", None), "kind", None) == "M":
        return value.astype("datetime64[us]").item()  # Finer times come out as bare integers.
    return found if type(found) in PLAIN else _without_tolist(found)


def plain_id(value: Any) -> Any:
    """The parts of a tuple are joined as the daemon joins an id of several fields."""
    if type(value) in (bytes, bytearray, memoryview) and len(data := bytes(value)) == 16:
        return text if (text := data.decode(errors="surrogateescape")).isprintable() else UUID(bytes=data)
    if not isinstance(value, tuple):
        return plain(value)
    parts = [part if type(part) in PLAIN else plain(part) for part in value]
    parts = [int(part) if type(part) is float and part.is_integer() else part for part in parts]
    if not parts or any(part is None or part == "" or type(part) in (float, list, bool) for part in parts):
        raise ValueError("each part of an id must be text or an integer")
    texts = [str(part).replace("\\", "\\\\").replace("|", "\\|") for part in parts]
    return "|".join(f"{at[1]} {at[2]}".removesuffix(" 00:00:00") if (at := _MOMENT.fullmatch(t)) else t for t in texts)


def _without_tolist(value: Any) -> Any:
    if isinstance(value, bytes | bytearray):
        return value.decode()  # msgspec would write Base64, which matches no text.
    if isinstance(value, str):
        return value if isinstance(value, Enum) else str.__str__(value)
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def _unknown(value: Any) -> Any:
    """What msgspec cannot write, also within a list."""
    if (found := plain(value)) is value:
        raise TypeError(f"cannot send a {type(value).__name__}")
    return found


to_json = msgspec.json.Encoder(enc_hook=_unknown, decimal_format="number").encode


def check(line: bytes, takes_back: bool) -> None:
    """A ValueError if the line cannot be sent. Only one that is too long or holds `null` needs asking about."""
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"the event takes over {MAX_LINE_BYTES} bytes")
    # NaN and infinity are written as null, which the daemon reads as absent: a pair would turn into a bare label.
    sent = msgspec.json.decode(line)
    for name in _MUST_HAVE_A_VALUE:
        value = "" if takes_back and name == "label" else sent.get(name, "")
        if value is None or (isinstance(value, list) and None in value):
            raise ValueError(f"{name} is None, NaN or infinite")
