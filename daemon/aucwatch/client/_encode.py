"""One event as one line of JSON, from whatever a model server has in hand."""

from typing import Any

import msgspec

MAX_LINE_BYTES = 2**20

_MUST_HAVE_A_VALUE = ("score", "label", "id", "time", "weight")


def _plain(value: Any) -> Any:
    """Arrays and scalars are known by `tolist`, so that numpy, pandas and torch need not be imported."""
    if isinstance(value, float):
        return float(value)
    if not hasattr(value, "tolist"):
        if isinstance(value, str):
            return str.__str__(value)
        raise TypeError(f"cannot send a {type(value).__name__}")
    plain = value.tolist()
    while type(plain) is list:
        if len(plain) != 1:
            return plain
        plain = plain[0]  # What a model returns for a batch of one row.
    if type(plain) is type(value):
        return float(value)  # A long double has no Python twin.
    if type(plain) is int and getattr(getattr(value, "dtype", None), "kind", None) == "M":
        return value.astype("datetime64[us]").item()  # Finer times come out as bare integers.
    return plain


_to_json = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number").encode


def encode(event: dict[str, Any]) -> bytes:
    line = _to_json(event)
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"the event takes over {MAX_LINE_BYTES} bytes")
    if type(event.get("id")) is bytes:
        raise TypeError("an id in bytes would be sent as base64, and miss its label; decode it")
    # NaN and infinity are written as null, which the daemon reads as absent: a pair would turn into a bare label.
    if line.find(b"null") >= 0:  # Faster than `in`.
        sent = msgspec.json.decode(line)
        for name in _MUST_HAVE_A_VALUE:
            value = sent.get(name, "")
            if value is None or (isinstance(value, list) and None in value):
                raise ValueError(f"{name} is None, NaN or infinite")
    return line
