"""A sketch as bytes, in pieces, so that the whole is never in memory."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import json
from numpy.typing import NDArray

from aucwatch.pool.sketch.format import FORMAT, MAGIC, WORD, Contents, Header, Heading, ScoreCounts

PIECE_BYTES = 2**19
_SLICE_VALUES = PIECE_BYTES // 8


def encode(header: Header, windows: Iterable[Contents]) -> Iterator[bytes]:
    checksum, piece = 0, bytearray()
    for part in _parts(header, windows):
        checksum = zlib.crc32(part, checksum)
        piece += part
        if len(piece) >= PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece) + WORD.pack(checksum)


def _parts(header: Header, windows: Iterable[Contents]) -> Iterator[bytes]:
    yield MAGIC + WORD.pack(FORMAT) + _record(header)
    for contents in windows:
        yield from _window(contents)
        # The next window is copied before the loop would let go of this one.
        del contents
    yield WORD.pack(0)


def _window(contents: Contents) -> Iterator[bytes]:
    columns, whole = contents.columns, f"<u{contents.heading.width}"
    yield _record(contents.heading)
    yield from _column(columns.score, "<f8")
    if isinstance(columns, ScoreCounts):
        yield from _column(columns.positive, whole)
        yield from _column(columns.negative, whole)
    else:
        yield from _column(columns.label, whole)
        if columns.weight is not None:
            yield from _column(columns.weight, "<f8")


def _record(record: Header | Heading) -> bytes:
    text = json.encode(record)
    return WORD.pack(len(text)) + text


def _column(values: NDArray[Any], kind: str) -> Iterator[bytes]:
    values = values.reshape(-1)
    for start in range(0, len(values), _SLICE_VALUES):
        yield values[start : start + _SLICE_VALUES].astype(kind, copy=False).tobytes()
