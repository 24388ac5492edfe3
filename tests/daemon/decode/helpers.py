"""Decoding as plain data, and the promises that every batch keeps."""

import io
import math

import msgspec

from aucwatch.commands.send.chunks import chunks, requests
from aucwatch.config.model import FieldMapping, Limits, ModelSettings, Settings
from aucwatch.decode import Tail, TailState, check, parse_body, read_file
from aucwatch.events import outcomes

PLAIN = FieldMapping()
DEFAULTS = Settings()


def limited(**limits):
    return Settings(limits=Limits(**limits))


def models(**keys):
    return Settings(ModelSettings(**keys))


class Decoded:
    """The events of some drafts as dicts without their absent fields, and their rejections."""

    def __init__(self, raw_batches, settings=DEFAULTS, now=None):
        raw_batches = list(raw_batches)
        checked = check(raw_batches, settings, now)
        batch = checked.batch
        columns = {
            "line": batch.line.tolist(),
            "model": batch.model.cells(),
            "version": batch.version.cells(),
            "label": batch.label.cells(),
            "score": batch.score.tolist(),
            "time": batch.time.tolist(),
            "id": None if batch.id is None else [word.decode() or None for word in batch.id.tolist()],
            "weight": None if batch.weight is None else batch.weight.tolist(),
            "class_scores": None if batch.class_scores is None else list(map(_stated, batch.class_scores.tolist())),
            "replace": None if batch.replace is None else [flag or None for flag in batch.replace.tolist()],
            "unscored": None if batch.unscored is None else [flag or None for flag in batch.unscored.tolist()],
        } | {name: column.cells() for name, column in batch.segments.items()}
        columns = {name: cells for name, cells in columns.items() if cells is not None}
        self.events = [
            {name: cell for name, cell in zip(columns, row, strict=True) if cell is not None and cell == cell}
            for row in zip(*columns.values(), strict=True)
        ]
        self.rejections = [rejection for part in checked.rejections for rejection in part]
        self.notices = checked.notices
        self.batch, self.sizes = batch, checked.sizes
        for raw, size, rejections in zip(raw_batches, checked.sizes, checked.rejections, strict=True):
            assert size + len(rejections) == len(raw) or "label_time" in raw.mapping.fields
        assert sum(checked.sizes) == len(self.events)
        for text in [*self.notices, *(rejection.message for rejection in self.rejections[:100])]:
            assert text.isprintable()
        for event in self.events:
            assert_sound(event, settings)

    def column(self, *names):
        return [event.get(names[0]) if len(names) == 1 else tuple(map(event.get, names)) for event in self.events]

    @property
    def refused(self):
        return [(rejection.line, rejection.reason) for rejection in self.rejections]

    @property
    def message(self):
        (rejection,) = self.rejections
        return rejection.message


def _stated(scores):
    return [score for score in scores if not math.isnan(score)] or None


def assert_sound(event, settings):
    assert sum(name in event for name in ("score", "label", "id")) >= 2 or {"id", "replace"} <= event.keys()
    readers = [settings.of(event["model"])] if "model" in event else settings.every_model
    if "score" in event:
        assert math.isfinite(event["score"])
        assert "model" in event
        assert "version" in event
        assert len(event.get("class_scores", ())) == len(readers[0].classes or ())
    if "label" in event:
        assert any(event["label"] in outcomes(model) for model in readers)
    if "weight" in event:
        assert 1e-30 <= event["weight"] <= 1e30
    for name, cell in event.items():
        if isinstance(cell, str) and name != "label":
            assert len(cell.encode()) <= settings.limits.text_bytes


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def posted(body, mapping=PLAIN, settings=DEFAULTS, now=None):
    return Decoded([parse_body(as_bytes(body), "application/x-www-form-urlencoded", mapping, settings)], settings, now)


def from_file(data, mapping=PLAIN, settings=DEFAULTS, name="input"):
    return Decoded(read_file(io.BytesIO(as_bytes(data)), name, mapping, settings), settings)


def sent(data, mapping=PLAIN, settings=DEFAULTS, name="input"):
    """What a daemon with this reading and these settings makes of the requests of `send`."""
    raw_batches = read_file(io.BytesIO(as_bytes(data)), name, PLAIN, DEFAULTS, whole=True)
    return Decoded(
        [parse_body(each.body, "", mapping, settings) for each in requests(chunks(None, raw_batches, None, False))],
        settings,
    )


def followed(data, step, mapping=PLAIN, settings=DEFAULTS):
    """Read a file that grows by `step` bytes at a time, with a restart before each read."""
    data, raw_batches, offset, stored = as_bytes(data), [], 0, msgspec.msgpack.encode(TailState())
    for size in [*range(step, len(data), step), len(data)]:
        tail = Tail("input", mapping, settings, msgspec.msgpack.decode(stored, type=TailState))
        raw, used = tail.feed(data[offset:size])
        raw_batches.append(raw)
        offset, stored = offset + used, msgspec.msgpack.encode(tail.state)
    return Decoded([*raw_batches, tail.finish(data[offset:])], settings)


def jsonl(*events):
    return b"".join(msgspec.json.encode(event) + b"\n" for event in events)
