"""Count the events of a body without reading them, a piece at a time. The count is exact for a well-formed body."""

import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain

from aucwatch.web.replies import Refusal, too_large

GZIP_MAGIC = b"\x1f\x8b"

_PIECE = 2**16
_MOST_MEMBERS = 10_000
_NOT_BRACES = bytes(set(range(256)) - set(b"{}"))
_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_OPEN = ord("{")


def count_events(pieces: Iterable[bytes], limit: int) -> int:
    """Raises `Refusal` for gzip that is broken or inflates past the limit."""
    pieces = iter(pieces)
    first = next(pieces, b"")
    pieces = chain([first], pieces)
    if first.startswith(GZIP_MAGIC):
        pieces = _inflated(pieces, limit)
    start = next((text for piece in pieces if (text := piece.removeprefix(b"\xef\xbb\xbf").lstrip())), b"")
    pieces = chain([start], pieces)
    if start.startswith((b"{", b"[")):
        # One broken line must not upset the count of those after it.
        by_line = start.startswith(b"{") and start.partition(b"\n")[0].rstrip().endswith(b"}") and b"\n{" in start
        return _lines(pieces) if by_line else _objects(pieces)
    return max(0, _lines(_unquoted(pieces)) - 1 - start.lower().startswith(b"sep="))


def _inflated(pieces: Iterable[bytes], limit: int) -> Iterator[bytes]:
    member, members, size = None, 0, 0
    try:
        for data in pieces:
            while data := data if member else data.lstrip(b"\0"):
                members += member is None
                member = member or zlib.decompressobj(16 + zlib.MAX_WBITS)
                part = member.decompress(data, _PIECE)
                if (size := size + len(part)) > limit:
                    raise too_large(limit)
                if members > _MOST_MEMBERS + size // 16:
                    raise zlib.error("it has too many members")
                yield part
                data, member = (member.unused_data, None) if member.eof else (member.unconsumed_tail, member)
        if member:
            raise zlib.error("it ends in the middle")
    except zlib.error as error:
        raise Refusal(400, "bad_request", f"the gzip data is damaged or cut short: {error}") from None


def _lines(pieces: Iterable[bytes]) -> int:
    """Those that are not blank."""
    count, open_line = 0, False
    for piece in pieces:
        if text := piece.translate(None, b" \t"):
            count += len(text.split()) - (open_line and not text[:1].isspace())
            open_line = not text[-1:].isspace()
    return count


def _unquoted(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """With a mark in the place of what stands between double quotes."""
    inside = 0
    for piece in pieces:
        parts = piece.split(b'"')
        yield b"-" * inside + b"-".join(parts[inside::2]) + b"-" * (inside := (inside + len(parts) - 1) % 2)


def _unescaped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    pending = b""
    for piece in pieces:
        yield (text := _ESCAPE.sub(b"", pending + piece))
        pending = b"\\" * text.endswith(b"\\")


def _objects(pieces: Iterable[bytes]) -> int:
    """Those that lie in no other."""
    count = depth = 0
    for piece in _unquoted(_unescaped(pieces)):
        for brace in piece.translate(None, _NOT_BRACES):
            count += brace == _OPEN and not depth
            depth = depth + 1 if brace == _OPEN else max(0, depth - 1)
    return count
