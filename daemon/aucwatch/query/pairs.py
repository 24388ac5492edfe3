"""The joined rows themselves, as they came or worst first, and as text."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import json

from aucsketch.arrays import Floats, Ints
from aucsketch.figures.placement import worst_first
from aucwatch.config.values import inert, is_number
from aucwatch.errors import ConfigError
from aucwatch.query.question import Question
from aucwatch.query.records import Cases, Records

OWN_COLUMNS = ("id", "version", "time", "score", "label", "label_time", "weight")
_AT_ONCE = 2048
_SIGNS = re.compile(r'[=+@]|[\s;"]-')

Table = dict[str, Sequence[Any]]
"""Some rows, by column."""


def pairs(records: Records, question: Question) -> Iterator[Table]:
    """The first table has no rows. The question is checked before this returns, and the rest is read as it is taken."""
    presumes = records.unlabelled_are_negatives
    pieces = records.scan(_matured(records, question) if presumes and not question.order else question)
    chosen: Iterable[Ints] = (each.number[~each.awaited] for each in pieces)
    if question.order:
        chosen = [_worst_first(records.gather(each.counted(presumes) for each in pieces))]
    return _tables(records, question, chosen)


def _matured(records: Records, question: Question) -> Question:
    """A young prediction may yet be a positive, so it must not be learned from; nor then may the young positives."""
    (start, end), young = question.span, math.nextafter(records.reached - records.maturity(question), math.inf)
    if not any(each.awaited.any() for each in records.scan(replace(question, start=max(start, young)))):
        return question
    if young <= max(start, records.snapshot.start or start):
        raise ConfigError(
            "these predictions may all still get a label, so their negatives are not known. Give a short horizon, "
            "such as 7d, to take later positives for negatives; or order=worst, for the positives so far"
        )
    return replace(question, end=min(end, young))


def _worst_first(cases: Cases) -> Ints:
    order = worst_first(cases.pairs, cases.scale)
    return cases.number[order[~cases.awaited[order]]]


def _tables(records: Records, question: Question, chosen: Iterable[Ints]) -> Iterator[Table]:
    yield _table(records, question, np.empty(0, np.int64))
    left = question.limit
    for numbers in chosen:
        numbers = numbers[:left]
        for start in range(0, len(numbers), _AT_ONCE):
            yield _table(records, question, numbers[start : start + _AT_ONCE])
        if left is not None and not (left := left - len(numbers)):
            return


def _table(records: Records, question: Question, numbers: Ints) -> Table:
    settings, predictions = records.settings, records.snapshot.read(numbers)
    labels, classes, scores = predictions.labels(records.horizon(question)), settings.classes, predictions.class_scores
    outcomes = labels.outcome.clip(0).tolist()
    own = (
        [word.decode() or None for word in predictions.id.tolist()],
        records.fields["version"].texts(predictions),
        _times(predictions.time),
        (predictions.score if classes is None or scores is None else scores[:, : len(classes)]).tolist(),
        outcomes if classes is None else [classes[outcome] for outcome in outcomes],
        _times(np.where(labels.given, labels.known, np.nan)),
        predictions.weight(labels).tolist(),
    )
    fields = {
        name + "_" * (name in OWN_COLUMNS): records.fields[name].texts(predictions) for name in settings.kept_fields
    }
    return dict(zip(OWN_COLUMNS, own, strict=True)) | fields


def _times(seconds: Floats) -> list[str | None]:
    """All with microseconds, since pandas takes the first time's format for the whole column's."""
    known = np.isfinite(seconds)
    moments = np.round(np.where(known, seconds, 0) * 1e6).astype("datetime64[us]")
    texts = np.datetime_as_string(moments, timezone="UTC").tolist()
    return [text if is_known else None for text, is_known in zip(texts, known.tolist(), strict=True)]


def as_dicts(table: Table) -> list[dict[str, Any]]:
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def as_text(tables: Iterator[Table], format: str) -> Iterator[bytes]:
    """No piece is empty."""
    names = list(next(tables))
    if format == "csv":
        yield _csv([map(inert, names)])
    encoder = json.Encoder()
    for table in tables:
        if format == "csv":
            yield _csv(zip(*map(_inert_cells, table.values()), strict=True))
        else:
            yield encoder.encode_lines(as_dicts(table))


def _inert_cells(column: Sequence[Any]) -> Sequence[Any]:
    """Few columns have a sign that could start a formula, and one search spares the others a look at each cell."""
    if not _SIGNS.search("\n".join(["", *(cell for cell in column if type(cell) is str)])):
        return column
    return [inert(cell) if type(cell) is str and not is_number(cell) else cell for cell in column]


def _csv(rows: Iterable[Iterable[object]]) -> bytes:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
