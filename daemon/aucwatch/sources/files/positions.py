"""How far each file has been read, and how to know the file again under any name, inode or machine."""

from collections.abc import Iterator, Mapping

import msgspec
from xxhash import xxh3_64_intdigest as digest

from aucwatch.codec import decode, encode
from aucwatch.decode import TailState

__all__ = ["SAMPLE", "FilePosition", "FilePositions", "Inode", "digest"]

SAMPLE = 4096
"""How many bytes each fingerprint covers. Stored positions depend on it."""

Inode = tuple[int, int]


class FilePosition(msgspec.Struct, frozen=True):
    path: bytes
    inode: Inode
    offset: int = 0
    """Bytes used: inflated ones for gzip, and for Parquet all of them, with the rows done in `state.line`."""
    head: int = 0
    """The digest of the first of those bytes."""
    seam: int = 0
    """The digest of the last."""
    events: int = 0
    state: TailState = msgspec.field(default_factory=TailState)
    open_line: bool = False
    """The last line was read without its newline."""
    finished: tuple[int, int, int] | None = None
    """The file's stamp when nothing was left in it."""
    gone_since: float | None = None
    pattern: int = 0
    """The digest of the absolute glob, which changes when the config's folder is moved or copied."""
    checksum: int | None = None
    """The CRC-32 of all the bytes used. None until it has been worked out."""
    origin: bytes = b""
    """The path under which its rows are remembered: the one that it had at first."""
    restarts: int = 0
    """How often it has been read from its start again, since its middle had changed."""


class FilePositions:
    """One source's positions by key, and the changes that are still to be stored."""

    def __init__(self, stored: Mapping[str, bytes]) -> None:
        self.by_key: dict[str, FilePosition] = {}
        self.unsaved: dict[str, bytes | None] = {}
        self._by_head: dict[int, dict[int, set[str]]] = {}
        for key, value in stored.items():
            self._add(key, decode(value, FilePosition, msgspec.json))

    def put(self, key: str, position: FilePosition) -> None:
        if self.by_key.get(key) != position:
            self.delete(key)
            self._add(key, position)
            self.unsaved[key] = encode(position, msgspec.json)

    def delete(self, key: str) -> None:
        self.unsaved[key] = None
        position = self.by_key.pop(key, None)
        if position and position.events:
            heads = self._by_head[min(position.offset, SAMPLE)]
            heads[position.head].remove(key)
            if not heads[position.head]:
                del heads[position.head]

    def beginning(self, head: bytes) -> Iterator[str]:
        """The keys of files that began with these bytes. Those that gave no event are left out."""
        for length, heads in self._by_head.items():
            if heads and length <= len(head):
                yield from heads.get(digest(head[:length]), ())

    def _add(self, key: str, position: FilePosition) -> None:
        self.by_key[key] = position
        if position.events:
            self._by_head.setdefault(min(position.offset, SAMPLE), {}).setdefault(position.head, set()).add(key)
