"""Structs as stored: MessagePack under their own field names, with arrays as plain bytes and a checksum in front.

A stored struct may gain a field that has a default. Any other change needs a new format and a migration, and
tests/promises/stored.txt is there to notice one.
"""

from functools import cache
from typing import Any

import numpy as np
from msgspec import ValidationError, msgpack
from xxhash import xxh3_64_digest


class Damaged(Exception):
    """What is stored is not what was written."""


def seal(data: bytes) -> bytes:
    return xxh3_64_digest(data) + data


def unseal(stored: bytes) -> bytes:
    data = stored[8:]
    if xxh3_64_digest(data) != stored[:8]:
        raise Damaged("a checksum does not match")
    return data


def encode(value: object, syntax: Any = msgpack) -> bytes:
    data: bytes = syntax.encode(value, enc_hook=_array_parts)
    return data


def decode(data: bytes, kind: Any, syntax: Any = msgpack) -> Any:
    """Raises `msgspec.DecodeError`. A field that is unknown is passed over, and a missing one gets its default."""
    return _decoder(kind, syntax).decode(data)


def dump(value: object) -> bytes:
    return seal(encode(value))


def load(stored: bytes, kind: Any) -> Any:
    return decode(unseal(stored), kind)


@cache
def _decoder(kind: Any, syntax: Any) -> Any:
    return syntax.Decoder(kind, dec_hook=array_of)


def _array_parts(array: np.ndarray) -> tuple[str, tuple[int, ...], str, bytes]:
    """Whole numbers take no more bytes than they need, and a column of one value, such as the model, holds it once."""
    stored = array
    if array.dtype.kind == "i" and array.size > 256 and array.min() >= 0:
        stored = array.astype(np.min_scalar_type(array.max()))
    data, width = stored.tobytes(), stored.itemsize
    constant = data.startswith(memoryview(data)[width:])
    return array.dtype.str, array.shape, stored.dtype.str, data[:width] if constant else data


def array_of(_: type, parts: Any) -> np.ndarray:
    try:
        dtype, shape, stored_dtype, data = parts
        values = np.frombuffer(data, stored_dtype).astype(dtype, copy=False)
        return np.full(shape, values[0], values.dtype) if len(values) == 1 else values.reshape(shape)
    except (TypeError, ValueError) as error:
        raise ValidationError(f"an array has the wrong shape: {error}") from None
