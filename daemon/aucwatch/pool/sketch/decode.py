"""Read a sketch, trusting none of it. Columns are views of the bytes, so a stated size allocates nothing."""

import zlib
from typing import Any, TypeVar

import numpy as np
from msgspec import DecodeError, json
from numpy.typing import NDArray

from aucwatch.errors import Failure
from aucwatch.pool.sketch.format import (
    FORMAT,
    MAGIC,
    MOST_PAIRS,
    WORD,
    Contents,
    Header,
    Heading,
    Model,
    PairColumns,
    ScoreCounts,
    Sketch,
    WindowKey,
)

MOST_RECORD_BYTES = 16 * 2**20
MOST_WINDOWS = 200_000

Record = TypeVar("Record", Header, Heading)


class BadSketch(Failure):
    pass


def decode(data: bytes | bytearray) -> Sketch:
    if not data.startswith(MAGIC):
        raise BadSketch("the answer is not a sketch; is this an aucwatch daemon?")
    reader = _Reader(memoryview(data)[len(MAGIC) : -WORD.size])
    if (found := reader.word()) != FORMAT:
        advice = "; upgrade the pool" if found > FORMAT else ""
        raise BadSketch(f"the sketch has format {found}, and this release reads format {FORMAT}{advice}")
    if WORD.pack(zlib.crc32(memoryview(data)[: -WORD.size])) != data[-WORD.size :]:
        raise BadSketch("the sketch is cut short or damaged: its checksum is wrong")

    header = reader.record(Header, reader.word())
    windows: dict[WindowKey, Contents] = {}
    while size := reader.word():
        if len(windows) == MOST_WINDOWS:
            raise BadSketch(f"the sketch has more than {MOST_WINDOWS:,} windows; add a filter to the URLs")
        heading = reader.record(Heading, size)
        try:
            _require(heading.key not in windows, "it appears twice")
            windows[heading.key] = Contents(heading, _columns(reader, heading, _model_of(heading, header)))
        except BadSketch as error:
            raise BadSketch(f"window {heading.key!r:.300}: {error}") from None
    _require(not reader.rest, "the sketch goes on after its end")
    return Sketch(header, windows)


class _Reader:
    def __init__(self, data: memoryview) -> None:
        self.rest = data

    def take(self, size: int) -> memoryview:
        _require(size <= len(self.rest), "the sketch is shorter than it says")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def word(self) -> int:
        return int.from_bytes(self.take(WORD.size), "little")

    def record(self, kind: type[Record], size: int) -> Record:
        _require(size <= MOST_RECORD_BYTES, "a record of the sketch is larger than 16 MiB")
        try:
            return json.decode(self.take(size), type=kind)
        except (DecodeError, UnicodeError, RecursionError) as error:
            advice = "; a daemon older than 0.2 must be upgraded" * (kind is Header)
            raise BadSketch(f"the sketch has a malformed {kind.__name__.lower()}: {error!s:.200}{advice}") from None

    def floats(self, count: int) -> NDArray[Any]:
        values = np.frombuffer(self.take(8 * count), "<f8")
        _require(np.isfinite(values).all(), "a number is not finite")
        return values

    def wholes(self, heading: Heading) -> NDArray[Any]:
        return np.frombuffer(self.take(heading.width * heading.rows), f"<u{heading.width}")


def _model_of(heading: Heading, header: Header) -> Model:
    model = header.models.get(heading.model)
    if model is None or heading.version not in model.versions or heading.window not in model.windows:
        raise BadSketch("the header does not list it")
    return model


def _columns(reader: _Reader, heading: Heading, model: Model) -> ScoreCounts | PairColumns:
    classes, weighted = model.classes_in(heading.segment), model.meaning.weighted
    score = reader.floats(heading.rows * (classes or 1))
    if classes or weighted:
        label = reader.wholes(heading)
        _require((label < (classes or 2)).all(), "a label names no class")
        weight = reader.floats(heading.rows) if weighted else None
        _require(weight is None or ((weight >= 1e-30) & (weight <= 1e30)).all(), "a weight is out of range")
        return PairColumns(score.reshape(-1, classes) if classes else score, label, weight)

    positive, negative = reader.wholes(heading), reader.wholes(heading)
    _require((score[:-1] < score[1:]).all(), "its scores do not ascend")
    _require((positive | negative).all(), "a score has no pair")
    _require(int(positive.sum()) + int(negative.sum()) <= MOST_PAIRS, "it has more pairs than a window can hold")
    return ScoreCounts(score, positive, negative)


def _require(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise BadSketch(fault)
