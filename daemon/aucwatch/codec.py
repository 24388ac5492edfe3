"""Structs as stored: the fields that `records` declares, in MessagePack, with arrays as plain bytes."""

from collections.abc import Callable
from functools import cache, partial
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np
from msgspec import ValidationError, convert, msgpack
from xxhash import xxh3_64_digest

from aucwatch.records import COMMANDS, RECORDS


class Damaged(Exception):
    """What is stored is not what was written."""


def seal(data: bytes) -> bytes:
    return xxh3_64_digest(data) + data


def unseal(stored: bytes) -> bytes:
    data = stored[8:]
    if xxh3_64_digest(data) != stored[:8]:
        raise Damaged("a checksum does not match")
    return data


def encode(value: object, kind: Any, syntax: Any = msgpack) -> bytes:
    data: bytes = syntax.encode(_coder(kind).write(value), enc_hook=_array_parts)
    return data


def decode(data: bytes, kind: Any, syntax: Any = msgpack) -> Any:
    """Raises `msgspec.DecodeError`. A field that is not declared is passed over, and a missing one gets its default."""
    try:
        return _coder(kind).read(syntax.decode(data))
    except (TypeError, KeyError, AttributeError, ValueError) as error:
        raise ValidationError(f"a record has the wrong shape: {error!r}") from None


def dump(value: object, kind: Any) -> bytes:
    return seal(encode(value, kind))


def load(stored: bytes, kind: Any) -> Any:
    return decode(unseal(stored), kind)


def stored_fields(record: type) -> dict[str, str]:
    """Each stored name, with its attribute."""
    fields = RECORDS[record.__name__].strip("[]").split()
    return {field.partition("=")[0]: field.rpartition("=")[2] for field in fields}


class _Coder(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _holds_record(kind: Any) -> bool:
    is_struct = hasattr(kind, "__struct_fields__") or hasattr(kind, "__dataclass_fields__")
    return is_struct or any(map(_holds_record, get_args(kind)))


@cache
def _coder(kind: Any) -> _Coder:
    origin, parts = get_origin(kind), [part for part in get_args(kind) if part not in (NoneType, ...)]
    if not _holds_record(kind):
        return _Coder(lambda value: value, partial(convert, type=kind, dec_hook=_array))
    if origin is None:
        return _record_coder(kind)
    if origin in (Union, UnionType) and len(parts) > 1:
        by_class = {part: _coder(part) for part in parts}
        by_tag = {COMMANDS[part.__name__]: _coder(part) for part in parts}
        return _Coder(
            lambda value: {"type": COMMANDS[type(value).__name__]} | by_class[type(value)].write(value),
            lambda stored: by_tag[stored["type"]].read(stored),
        )

    def each(*codes: Callable[[Any], Any]) -> Callable[[Any], Any]:
        if origin in (Union, UnionType):
            return lambda value: None if value is None else codes[0](value)
        if origin is dict:
            return lambda items: {codes[0](key): codes[1](value) for key, value in items.items()}
        if len(codes) == 1:
            return lambda items: origin(map(codes[0], items))
        return lambda items: tuple(code(item) for code, item in zip(codes, items, strict=True))

    return _Coder(*(each(*codes) for codes in zip(*map(_coder, parts), strict=True)))


def _record_coder(record: type) -> _Coder:
    kinds = get_type_hints(record)
    fields = [(name, attribute, *_coder(kinds[attribute])) for name, attribute in stored_fields(record).items()]
    by_name = _Coder(
        lambda value: {name: write(getattr(value, attribute)) for name, attribute, write, _ in fields},
        lambda stored: record(**{attribute: read(stored[n]) for n, attribute, _, read in fields if n in stored}),
    )
    if not RECORDS[record.__name__].startswith("["):
        return by_name
    return _Coder(
        lambda value: list(by_name.write(value).values()),
        lambda stored: by_name.read(dict(zip((field[0] for field in fields), stored, strict=False))),
    )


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
