"""Values as stored: MessagePack, with arrays as plain bytes, behind a checksum."""

from functools import cache
from typing import Any

import numpy as np
from msgspec import msgpack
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


def dump(value: object) -> bytes:
    return seal(msgpack.encode(value, enc_hook=_array_parts))


def load(stored: bytes, kind: Any) -> Any:
    return _decoder(kind).decode(unseal(stored))


@cache
def _decoder(kind: Any) -> msgpack.Decoder[Any]:
    return msgpack.Decoder(kind, dec_hook=_array)


def _array_parts(array: np.ndarray) -> tuple[str, tuple[int, ...], str, bytes]:
    """Whole numbers take no more bytes than they need, and a column of one value, such as the model, holds it once."""
    stored = array
    if array.dtype.kind == "i" and array.size > 256 and array.min() >= 0:
        stored = array.astype(np.min_scalar_type(array.max()))
    data, width = stored.tobytes(), stored.itemsize
    constant = data.startswith(memoryview(data)[width:])
    return array.dtype.str, array.shape, stored.dtype.str, data[:width] if constant else data


def _array(_: type, parts: Any) -> np.ndarray:
    dtype, shape, stored_dtype, data = parts
    values = np.frombuffer(data, stored_dtype).astype(dtype, copy=False)
    return np.full(shape, values[0]) if len(values) == 1 else values.reshape(shape)
