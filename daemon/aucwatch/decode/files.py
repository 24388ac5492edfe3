"""A whole file or standard input, in bounded memory."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.decode.inflate import GZIP_MAGIC, BrokenGzip, inflate
from aucwatch.decode.parquet import PARQUET_MAGIC, read_parquet, read_spooled
from aucwatch.decode.raw import RawBatch, Unreadable
from aucwatch.decode.tail import Tail

_BLOCK = 2**19


def read_file(
    stream: BinaryIO, name: str, mapping: FieldMapping, settings: Settings, *, whole: bool = False
) -> Iterator[RawBatch]:
    """Read JSON Lines, a JSON array, CSV, gzip of those, or Parquet. The content shows which, not the name.

    Raises `Unreadable`, with the name in its message, after yielding all that could be read.
    With `whole`, the raw batches keep every field and are for `to_lines`, not for `check`.
    """
    try:
        raw_batches = _read(stream, name, mapping, settings, whole)
        yield from (raw for raw in raw_batches if len(raw) or raw.notices)
    except Unreadable as error:
        raise type(error)(f"{name}: {error}") from None


def _read(stream: BinaryIO, name: str, mapping: FieldMapping, settings: Settings, whole: bool) -> Iterator[RawBatch]:
    start = stream.read(len(PARQUET_MAGIC))
    source: Any = _Rejoined(start, stream)
    if start == PARQUET_MAGIC:
        if stream.seekable():
            return read_parquet(stream, name, mapping, settings, whole)
        return read_spooled(source, name, mapping, settings, whole)
    blocks = inflate(source.read) if start.startswith(GZIP_MAGIC) else iter(lambda: source.read(_BLOCK), b"")
    return _read_text(blocks, Tail(name, mapping, settings, whole=whole))


class _Rejoined(io.BufferedIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, start: bytes, rest: BinaryIO) -> None:
        self.start = io.BytesIO(start)
        self.rest = rest

    def read(self, size: int | None = -1) -> bytes:
        start = self.start.read(size)
        return start + self.rest.read(-1 if size is None or size < 0 else size - len(start))


def _read_text(blocks: Iterator[bytes], tail: Tail) -> Iterator[RawBatch]:
    pending = b""
    while True:
        parts, size = [pending], 0
        try:
            while size < _BLOCK and (part := next(blocks, b"")):
                parts.append(part)
                size += len(part)
        except BrokenGzip as error:
            yield tail.feed(b"".join(parts))[0]
            raise Unreadable(f"the gzip data is damaged or cut short after line {tail.state.line:,}: {error}") from None
        pending = b"".join(parts)
        if size < _BLOCK:
            yield tail.finish(pending)
            return
        raw, used = tail.feed(pending)
        pending = pending[used:]
        yield raw
