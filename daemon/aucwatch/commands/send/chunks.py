"""Cut a file into requests, each of which says what file it is part of, so that the daemon knows its rows again."""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from hashlib import blake2b
from itertools import chain, groupby
from operator import itemgetter

from aucwatch.commit.rereads import Pass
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
    upload: str | None = None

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
            Chunk(f"{self.key}a", self.events[:middle], self.lines[:middle], self.header, self.upload),
            Chunk(f"{self.key}b", self.events[middle:], self.lines[middle:], self.header, self.upload),
        )


def identity(source: Input, fill: Mapping[str, str]) -> str | None:
    """What makes two runs the same upload. What comes through a pipe is always new."""
    if source.path is None or not source.is_file:
        return None
    named = os.path.realpath(source.path), fill.get("model"), fill.get("version")
    return blake2b(ascii(named).encode(), digest_size=16).hexdigest()


def chunks(raw_batches: Iterable[RawBatch], name: str | None, again: bool) -> Iterator[Chunk]:
    run, number = secrets.token_hex(16), 0
    for header, rows in groupby(chain.from_iterable(map(to_lines, raw_batches)), itemgetter(1)):
        for events, lines in _groups(rows):
            upload = name and Pass(name, run, not number, again and not number).header()
            yield Chunk(f"send-{run}-{number}", events, lines, header, upload)
            number += 1


def _groups(rows: Iterable[tuple[bytes, bytes, int]]) -> Iterator[tuple[list[bytes], list[int]]]:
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
