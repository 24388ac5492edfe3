"""The figures of any part of the history, whole or by period and field."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from aucsketch.arrays import Floats, Ints, groups
from aucsketch.cohorts.periods import period_end, period_name, period_starts
from aucsketch.cohorts.pooling import Tally, pool
from aucsketch.figures import FIGURES, Options, binary_figures, multiclass_figures
from aucsketch.figures.placement import grouped_figures, pooled_auc
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable
from aucwatch.config.values import shown
from aucwatch.errors import ConfigError
from aucwatch.history.table import BLOCK
from aucwatch.monitor.signals.timeline import rfc3339
from aucwatch.monitor.stream import options_of
from aucwatch.query.fields import Bins
from aucwatch.query.question import Question
from aucwatch.query.records import CLASS, Records

MOST_ROWS = 10_000
_UNRANKED = ("prevalence", "brier", "log_loss", "calibration_error", "calibration_ratio", "tpr", "fpr", "precision")
"""The figures that compare no two scores, and so hold across versions."""
_AT_ONCE = 2_000_000
"""A query by period takes about so many rows at a time."""
_ALL = slice(None)

Row = dict[str, Any]


def query(records: Records, question: Question) -> dict[str, Any]:
    rows: list[Row] = []
    for part in _parts(records, question):
        rows += _rows(records, part, question, MOST_ROWS - len(rows))
    notes = records.notes(question)
    if waiting := sum(row["waiting"] for row in rows):
        counted = ", and count as negatives meanwhile" * records.unlabelled_are_negatives
        notes.append(f"{waiting:,} predictions may still get a label{counted}.")
    elif not any(row["positives"] or row["negatives"] for row in rows):
        notes.append(_why_empty(records, question))
    return {"model": records.model, "rows": rows, "notes": notes}


def figures_of(
    pairs: Pairs, scale: Ints | None, options: Options, wanted: Collection[str] | None = None
) -> dict[str, float]:
    """Those that are defined. Across versions, that leaves out the figures of ranking other than the AUC."""
    if pairs.score.ndim > 1:
        found = multiclass_figures(pairs, pairs.score.shape[1])
        if scale is not None:
            found = {key: found[key] for key in ("positives", "negatives", "missing_classes")}
            if (auc := pooled_auc(pairs, scale)) is not None:
                found |= {"auc": auc, "gini": 2 * auc - 1}
    elif scale is None:
        found = binary_figures(_table(pairs), options, wanted)
    else:
        whole = pool(Tally.of(_table(pairs, rows)) for _, rows in groups(scale))
        found = binary_figures(_table(pairs), options, _UNRANKED)
        ranked = {"auc": whole.auc, "gini": whole.gini, "auc_lower": whole.lower, "auc_upper": whole.upper}
        ranked["auc_stderr"] = whole.variance and math.sqrt(whole.variance)
        found |= {key: value for key, value in ranked.items() if value is not None}
    if wanted is None or "grouped_auc" in wanted:
        if pairs.group is not None and scale is not None:
            apart = pairs.group * np.uint64(0x9E37_79B9_7F4A_7C15) + scale.astype(np.uint64)
            pairs = replace(pairs, group=np.where(pairs.group == 0, 0, apart))
        found |= grouped_figures(pairs)
    if (newest := float(np.fmax.reduce(pairs.time, initial=-math.inf))) > -math.inf:
        found["newest_prediction_timestamp_seconds"] = newest
    return found


def _table(pairs: Pairs, rows: Ints | slice = _ALL) -> ScoreTable:
    weight = None if pairs.weight is None else pairs.weight[rows]
    return ScoreTable.from_pairs(pairs.score[rows], pairs.label[rows], weight)


def _parts(records: Records, question: Question) -> Iterator[Question]:
    """Questions that make up this one: for spans of whole periods that fit in memory, and for each class."""
    (start, end), cuts = question.span, np.empty(0)
    if question.by:
        times = np.sort(records.snapshot.predictions.zones()[:, 0])
        step = max(min(_AT_ONCE, records.most // 2) // BLOCK // len(records.settings.classes or "."), 1)
        cuts = np.unique(period_starts(times[np.isfinite(times)][step::step], question.by, records.zone))
    classes = records.settings.classes if CLASS in question.by_field and CLASS not in records.fields else None
    for first, stop in pairwise([start, *cuts[(start < cuts) & (cuts < end)].tolist(), end]):
        part = replace(question, start=first, end=stop)
        if classes is None:
            yield part
        else:
            fields = tuple(name for name in question.by_field if name != CLASS)
            for name in question.where.get(CLASS, classes):
                yield replace(part, by_field=fields, where={**question.where, CLASS: (name,)})


class _Gathered:
    """Of each pair, only what its figures need. The rest is kept once for each cell: the cases of one piece that
    share a version and a row of the answer."""

    def __init__(self, records: Records, part: Question, room: int) -> None:
        cells, held, count = [], [], 0
        for piece in records.bounded(records.scan(part, part.by_field)):
            pairs, columns = piece.pairs, list[Any](piece.keys[name] for name in part.by_field)
            columns += [_period_starts(pairs.time, part, records.zone)] if part.by else []
            cell = _codes([*columns, piece.keys["version"]], len(piece))
            examples = np.empty(size := cell.max(initial=-1) + 1, np.int64)
            examples[cell] = np.arange(len(piece))
            waiting, newest = np.bincount(cell[piece.awaited], minlength=size), np.full(size, -math.inf)
            if not records.unlabelled_are_negatives and (unlabelled := np.isnan(piece.delay)).any():
                pairs, cell = pairs[~unlabelled], cell[~unlabelled]
            np.maximum.at(newest, cell, np.fmax(pairs.time, -math.inf))
            cells.append(
                [waiting, newest, *(each[examples] for each in (piece.number, piece.keys["version"], *columns))]
            )
            held.append([(cell + count).astype(np.uint32), pairs.score, pairs.label, pairs.weight, pairs.group])
            _refuse_past(room, size // len(records.snapshot.versions or "."))
            count += size
        self.waiting, self._newest, self.number, self._version, *self.columns = _joined(cells)
        self._cell, *self._pairs = _joined(held)
        self._paired = np.zeros(count, np.bool_)
        self._paired[self._cell] = True
        self._row = _codes(self.columns, count)
        _refuse_past(room, self._row.max(initial=-1) + 1)

    def rows(self) -> Iterator[tuple[Ints, Pairs, Ints | None]]:
        """Each one's cells, pairs and versions. With nothing to group by there is one, even if it is empty."""
        own: Mapping[int, Ints | slice] = (
            dict(groups(self._row.astype(np.uint16)[self._cell])) if self.columns else {0: _ALL}
        )
        for row, cells in groups(self._row) if self.columns else [(0, np.arange(len(self._row)))]:
            at, scale = own.get(row, slice(0)), None
            score, label = (each[at] for each in self._pairs[:2])
            weight, group = (None if each is None else each[at] for each in self._pairs[2:])
            # A version whose cases all wait for their labels has no part in the figures.
            if len(versions := np.unique(self._version[cells[self._paired[cells]]])) > 1:
                scale = versions.searchsorted(self._version).astype(np.int32)[self._cell[at]]
            time = np.broadcast_to(self._newest[cells].max(initial=-math.inf), len(label))
            yield cells, Pairs(score, label, time, None, weight, group=group), scale


def _rows(records: Records, part: Question, question: Question, room: int) -> list[Row]:
    gathered = _Gathered(records, part, room)
    members = [
        (cells, figures_of(pairs, scale, options_of(records.settings))) for cells, pairs, scale in gathered.rows()
    ]
    firsts = np.array([cells[0] for cells, _ in members if len(cells)], np.int64)
    texts = {name: records.texts(name, gathered.number[firsts]) for name in part.by_field}
    keys, starts = dict(zip(part.by_field, gathered.columns, strict=False)), gathered.columns[-1:]

    def order(place: int) -> list[object]:
        """Bins go by their edges, and other values by the alphabet."""
        ranks = (
            keys[name].item(firsts[place]) if isinstance(records.fields[name], Bins) else own[place]
            for name, own in texts.items()
        )
        return [starts[0].item(firsts[place]) if question.by else 0, *((not rank, rank or "") for rank in ranks)]

    found = []
    for place in sorted(range(len(members)), key=order):
        (start, end), row = question.span, Row()
        if question.by:
            row = {"period": period_name(None, question.by), "start": None}
            if math.isfinite(first := starts[0].item(firsts[place])):
                row = {"period": period_name(first, question.by, records.zone), "start": rfc3339(first)}
                start, end = max(start, first), min(end, period_end(first, question.by, records.zone))
        where = {name: texts[name][place] if name in texts else part.where[name][0] for name in question.by_field}
        row |= {"where": where} if where else {}
        cells, figures = members[place]
        waiting = int(gathered.waiting[cells].sum())
        lacks = {
            "immature": waiting > 0 or records.reached < end < math.inf,
            "sampled": records.settings.labels.sample < 1,
            "before_history": records.lacks_start(start),
        }
        row |= {"complete": not any(lacks.values()), "incomplete": [why for why, holds in lacks.items() if holds]}
        figures |= _against_reference(records, part, where, figures.get("auc"))
        found.append(row | {"waiting": waiting} | {key: figures.get(key) for key in FIGURES})
    return found


def _period_starts(time: Floats, question: Question, zone: str) -> Floats:
    assert question.by
    starts, dated = np.full(len(time), math.inf), ~np.isnan(time)
    starts[dated] = period_starts(time[dated], question.by, zone)
    return starts


def _codes(columns: list[Any], count: int) -> Ints:
    """Numbers each combination of values, from 0."""
    codes = np.zeros(count, np.int64)
    for column in columns:
        if (column != column[:1]).any():
            values = np.unique(column)
            codes = codes * len(values) + values.searchsorted(column)
            codes = np.unique(codes).searchsorted(codes)
    return codes


def _joined(pieces: list[list[Any]]) -> list[Any]:
    return [None if column[0] is None else np.concatenate(column) for column in zip(*pieces, strict=True)]


def _refuse_past(room: int, rows: int) -> None:
    if rows > room:
        raise ConfigError(f"the answer would have over {MOST_ROWS:,} rows; narrow it, or group by less")


def _against_reference(
    records: Records, question: Question, where: dict[str, str | None], auc: float | None
) -> dict[str, float]:
    """A model and each of its segments have a reference, for the labels that the windows count."""
    named = {**question.where, **{name: (value,) for name, value in where.items()}}
    segments = [f"{name}={value}" for name, values in named.items() for value in values if name != "version"]
    if len(segments) > 1 or question.horizon not in (None, records.settings.labels.wait):
        return {}
    if (reference := records.reference_aucs.get("".join(segments))) is None:
        return {}
    drift = {} if auc is None else {"auc_drift": auc - reference, "gini_drift": 2 * (auc - reference)}
    return {"reference_auc": reference} | drift


def _why_empty(records: Records, question: Question) -> str:
    zones = records.snapshot.predictions.zones()
    first, last = rfc3339(zones[:, 0].min(initial=math.inf)), rfc3339(zones[:, 1].max(initial=-math.inf))
    span = f" The history runs from {first} to {last}." * bool(first and last)
    asked = " and ".join(f"{name} {' or '.join(map(shown, values))}" for name, values in question.where.items())
    return f"No pair matches{f' {asked}; by_field lists the values of a field' * bool(asked)}.{span}"
