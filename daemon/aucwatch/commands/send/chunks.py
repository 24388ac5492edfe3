"""Cut a file into requests, each with the key by which the daemon knows it again."""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from hashlib import blake2b
from itertools import chain, groupby
from operator import itemgetter

from aucwatch.decode import RawBatch, to_lines
from aucwatch.replay.inputs import Input

MOST_EVENTS = 10_000
MOST_BYTES = 2 * 2**20


@dataclass(frozen=True)
class Chunk:
    key: str
    events: list[bytes]
    lines: list[int]
    """Where each event stands in its file."""
    header: bytes = b""
    """Whole lines that go before the rows of a CSV file."""

    @property
    def body(self) -> bytes:
        return self.header + b"\n".join([*self.events, b""])

    def file_lines(self) -> dict[int, int]:
        """By line of the body. A quoted cell may span several."""
        spans = (
            range(line, line + event.count(b"\n") + 1) for event, line in zip(self.events, self.lines, strict=True)
        )
        return dict(enumerate(chain.from_iterable(spans), self.header.count(b"\n") + 1))

    def halves(self) -> tuple["Chunk", "Chunk"]:
        middle = len(self.events) // 2
        return (
            Chunk(f"{self.key}a", self.events[:middle], self.lines[:middle], self.header),
            Chunk(f"{self.key}b", self.events[middle:], self.lines[middle:], self.header),
        )


def identity(source: Input, fill: Mapping[str, str], again: bool) -> bytes:
    """What makes two runs the same upload, beside their content. What comes through a pipe is always new."""
    if again or source.path is None or not source.is_file:
        return secrets.token_bytes(16)
    return ascii((os.path.realpath(source.path), sorted(fill.items()))).encode()


def chunks(raw_batches: Iterable[RawBatch], upload: bytes) -> Iterator[Chunk]:
    """A key is a hash of all events so far, so equal chunks in different places of a file get different keys."""
    so_far = blake2b(upload, digest_size=16)
    for header, rows in groupby(chain.from_iterable(map(to_lines, raw_batches)), itemgetter(1)):
        for events, lines in _groups(rows):
            so_far.update(b"\n".join([header, *events]))
            yield Chunk(f"send-{so_far.hexdigest()}", events, lines, header)


def _groups(rows: Iterable[tuple[bytes, bytes, int]]) -> Iterator[tuple[list[bytes], list[int]]]:
    """Cuts depend on the events alone, and not on how they were read."""
    events: list[bytes] = []
    lines, size = [], 0
    for event, _, line in rows:
        events.append(event)
        lines.append(line)
        size += len(event)
        if size >= MOST_BYTES or len(events) == MOST_EVENTS:
            yield events, lines
            events, lines, size = [], [], 0
    if events:
        yield events, lines
