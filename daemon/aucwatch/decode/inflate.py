"""Inflating gzip. Python's gzip module reads headers and padding a byte at a time, and takes any number of members."""

import zlib
from collections.abc import Callable, Iterator

GZIP_MAGIC = b"\x1f\x8b"
_GZIP = 16 + zlib.MAX_WBITS
_READ = 2**14
_LARGEST_PART = 2**19
_FREE_MEMBERS = 10_000
_BYTES_FOR_A_MEMBER = 16


class BrokenGzip(Exception):
    """The data cannot be inflated any further."""


def inflate(read: Callable[[int], bytes]) -> Iterator[bytes]:
    """The content of all members, in parts. `BrokenGzip` comes after all that could be inflated."""
    members = size = 0
    data = b""
    while True:
        while not (data := data.lstrip(b"\0")):  # Zeros may pad a member.
            if not (data := read(_READ)):
                return
        members += 1
        if members > _FREE_MEMBERS + size // _BYTES_FOR_A_MEMBER:
            raise BrokenGzip(f"it has over {_FREE_MEMBERS:,} members with almost nothing in them; compress it as one")
        member = zlib.decompressobj(_GZIP)
        while not member.eof:
            data = data or read(_READ)
            try:
                part = member.decompress(data, _LARGEST_PART)
            except zlib.error as error:
                raise BrokenGzip(str(error)) from None
            if part:
                size += len(part)
                yield part
            elif not data and not member.eof:
                raise BrokenGzip("it ends in the middle")
            data = member.unconsumed_tail
        data = member.unused_data
