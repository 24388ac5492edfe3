"""Cut files into requests, which say what files they hold parts of, so that the daemon knows their rows again."""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from itertools import accumulate, chain, groupby
from operator import itemgetter

import msgspec

from aucwatch.commit.rereads import Pass
from aucwatch.decode import RawBatch, to_lines
from aucwatch.errors import Failure
from aucwatch.replay.inputs import Input

MOST_EVENTS = 10_000
MOST_BYTES = 2 * 2**20
MOST_FILES = 64
"""They take 4 kB of a header, and proxies allow 8."""


@dataclass(frozen=True)
class Chunk:
    """Some events of one file."""

    source: Input
    key: str
    events: list[bytes]
    lines: list[int]
    """Where each event stands in its file."""
    header: bytes = b""
    """Whole lines that go before the rows of a CSV file."""
    reading: Pass | None = None

    @cached_property
    def text(self) -> bytes:
        return b"\n".join([*self.events, b""])

    @cached_property
    def form(self) -> object:
        """The daemon looks at a body as a whole for its decimal mark and for unread times, so only like files share."""
        if self.header:
            return self.header, (b'"' if self.header.startswith(b"sep=,") else b",") in self.text
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return tuple(msgspec.json.decode(self.events[0], type=dict[str, msgspec.Raw]))
        return self.key


class Request:
    """Chunks of one form, end to end, so that small files share a sync."""

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self.chunks, header = chunks, chunks[0].header
        self.key, self.body = f"{chunks[0].key}-{len(chunks)}", b"".join([header, *(each.text for each in chunks)])
        self._starts = [*accumulate((each.text.count(b"\n") for each in chunks[:-1]), initial=header.count(b"\n") + 1)]
        placed = zip(chunks, self._starts, strict=True)
        self.upload = ",".join(each.reading._replace(line=line).header() for each, line in placed if each.reading)

    def file_lines(self) -> dict[int, tuple[Chunk, int]]:
        """By line of the body. A quoted cell may span several."""
        places = (
            (chunk, line + more)
            for chunk in self.chunks
            for event, line in zip(chunk.events, chunk.lines, strict=True)
            for more in range(event.count(b"\n") + 1)
        )
        return dict(enumerate(places, self._starts[0]))

    def halves(self) -> list["Request"]:
        if middle := len(self.chunks) // 2:
            return [Request(self.chunks[:middle]), Request(self.chunks[middle:])]
        middle = len((whole := self.chunks[0]).events) // 2
        return [
            Request([replace(whole, key=whole.key + mark, events=whole.events[part], lines=whole.lines[part])])
            for mark, part in (("a", slice(middle)), ("b", slice(middle, None)))
        ]


def identity(source: Input, fill: Mapping[str, str]) -> str | None:
    """What makes two runs the same upload. What comes through a pipe is always new."""
    if source.path is None or not source.is_file:
        return None
    named = os.path.realpath(source.path), fill.get("model"), fill.get("version")
    return blake2b(ascii(named).encode(), digest_size=16).hexdigest()


def chunks(source: Input, raw_batches: Iterable[RawBatch], name: str | None, again: bool) -> Iterator[Chunk]:
    run, number = secrets.token_hex(8), 0
    for header, rows in groupby(chain.from_iterable(map(to_lines, raw_batches)), itemgetter(1)):
        for events, lines in _groups(rows):
            reading = Pass(name, run, not number, again and not number) if name else None
            yield Chunk(source, f"send-{run}-{number}", events, lines, header, reading)
            number += 1


def requests(chunks: Iterable[Chunk]) -> Iterator[Request]:
    held: list[Chunk] = []
    events = size = 0
    try:
        for chunk in chunks:
            events, size = events + len(chunk.events), size + len(chunk.text)
            fits = events <= MOST_EVENTS and size + len(chunk.header) <= MOST_BYTES and len(held) < MOST_FILES
            if held and not (fits and chunk.reading and chunk.form == held[0].form):
                yield Request(held)
                held, events, size = [], len(chunk.events), len(chunk.text)
            held.append(chunk)
            if not chunk.reading:  # A pipe may be silent for long.
                yield Request(held)
                held, events, size = [], 0, 0
    except Failure:
        yield from [Request(held)] if held else ()
        raise
    yield from [Request(held)] if held else ()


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
