"""Scores and outcomes on their way from the join to the streams."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Flags, Floats, Ints, Keys
from aucsketch.pairs import Pairs
from aucwatch.config.model import ModelSettings
from aucwatch.events import Batch, Rows, Texts, outcomes
from aucwatch.priority import MANY, give_way

NO_OUTCOME = -2

Cell = TypeVar("Cell", bound=np.generic)


class Replaced(NamedTuple):
    """What a prediction had before a newer label, or a correction, took its place."""

    outcome: int
    time: float
    weight: float | None
    labelled: bool
    ended: bool


@dataclass(slots=True)
class JoinedRows:
    """What happens to predictions: one begins, a late label meets it, or it ends. A pair begins and ends at once."""

    version: Ints
    """The serial number of the version that made the score."""
    begins: Flags
    meets: Flags
    ends: Flags
    labelled: Flags
    """A row that ends and is not labelled is a wait that ran out."""
    outcome: Ints
    """A class, IGNORED or NO_OUTCOME. A row that ends with a class is a released pair."""
    score: Floats
    time: Floats
    predicted: Floats
    moment: Floats
    """The engine's clock when the row came about."""
    weight: Floats
    """The prediction's."""
    key: Keys
    segments: dict[str, Texts]
    # A column that no row has is None.
    class_scores: NDArray[np.object_] | None = None
    label_weight: Floats | None = None
    replaced: NDArray[np.object_] | None = None
    features: NDArray[np.bytes_] | None = None
    """See `packed_features`."""

    def __len__(self) -> int:
        return len(self.version)

    def __getitem__(self, rows: Rows) -> "JoinedRows":
        columns: list[Any] = [pick(getattr(self, name), rows) for name in _PLAIN]
        columns.append({name: column[rows] for name, column in self.segments.items()})
        columns += [None if (column := getattr(self, name)) is None else column[rows] for name in _ABSENT]
        return JoinedRows(*columns)

    @staticmethod
    def concat(parts: Sequence["JoinedRows"]) -> "JoinedRows":
        if len(parts) == 1:
            return parts[0]
        columns: list[Any] = []
        for name in _PLAIN:
            columns.append(np.concatenate([getattr(part, name) for part in parts]))
            if len(parts) > MANY and len(columns[0]) > _MANY_ROWS:
                give_way()
        whole = JoinedRows(*columns, {})  # type: ignore[call-arg]
        for name in sorted({name for part in parts for name in part.segments}):
            whole.segments[name] = Texts.concat([p.segments.get(name) or Texts.same(None, len(p)) for p in parts])
        for name, absent in _ABSENT.items():
            found = [(getattr(part, name), len(part)) for part in parts]
            if any(column is not None for column, _ in found):
                setattr(
                    whole,
                    name,
                    np.concatenate([np.full(n, absent) if column is None else column for column, n in found]),
                )
        return whole

    @property
    def final_weight(self) -> Floats:
        """The label's, or else the prediction's."""
        return (
            self.weight
            if self.label_weight is None
            else np.where(np.isnan(self.label_weight), self.weight, self.label_weight)
        )

    @property
    def replaces(self) -> Flags:
        return np.zeros(len(self), np.bool_) if self.replaced is None else self.replaced.astype(np.bool_)

    def as_replaced(self) -> "JoinedRows":
        """These rows with the labels that they replace."""
        none = Replaced(NO_OUTCOME, np.nan, None, False, False)
        was = [none] * len(self) if self.replaced is None else [each or none for each in self.replaced.tolist()]
        outcome, time, weight, labelled, ended = zip(*was, strict=True)
        return replace(
            self,
            outcome=np.array(outcome),
            time=np.array(time),
            label_weight=np.array(weight, np.float64),
            labelled=np.array(labelled),
            ends=np.array(ended),
        )

    def runs(self) -> Iterator[tuple["JoinedRows", bool]]:
        """Unbroken runs of rows, each with whether they correct predictions that have ended."""
        if self.replaced is None:
            yield self, False
            return
        corrects = self.as_replaced().ends
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(corrects)) + 1).tolist(), len(self)]):
            yield self[start:stop], bool(corrects[start])

    @staticmethod
    def of_scores(batch: Batch, version: Ints, outcome: Ints, time: Floats, moment: Floats) -> "JoinedRows":
        """Every row of a batch as a prediction that begins; those with an outcome are pairs."""
        count = len(batch)
        return JoinedRows(
            version=version,
            begins=np.ones(count, np.bool_),
            meets=np.zeros(count, np.bool_),
            ends=outcome != NO_OUTCOME,
            labelled=outcome != NO_OUTCOME,
            outcome=outcome,
            score=batch.score,
            time=time,
            predicted=time,
            moment=moment,
            weight=np.ones(count) if batch.weight is None else np.nan_to_num(batch.weight, nan=1.0),
            key=np.zeros(count, np.uint64),
            class_scores=None if batch.class_scores is None else np.fromiter(batch.class_scores, object, count),
            segments=batch.segments,
        )

    def scores(self, settings: ModelSettings, rows: Rows) -> Floats:
        """The scores of one model's rows: higher means positive, or a column for each class."""
        if settings.classes is None:
            score = pick(self.score, rows)
            return score if settings.higher_score == "positive" else 0.0 - score
        lists = [] if self.class_scores is None else self.class_scores[rows].tolist()
        return np.array(lists, np.float64).reshape(-1, len(settings.classes))

    def pairs(self, settings: ModelSettings, rows: Rows) -> Pairs:
        """One model's released rows, with only the columns that its figures read."""
        # A pair that was released before its wait ended, or may be corrected after it, must be found again.
        labels, begins = settings.labels, pick(self.begins, rows)
        correctable = labels.release == "on_label" or labels.correct_for > 0 or begins.any()
        return Pairs(
            score=self.scores(settings, rows),
            label=pick(self.outcome, rows).astype(np.bool_ if settings.classes is None else np.uint16),
            time=pick(self.time, rows),
            predicted=None if begins.all() else pick(self.predicted, rows),
            weight=pick(self.final_weight, rows) if settings.weighted else None,
            key=key if (settings.champion is not None or correctable) and (key := pick(self.key, rows)).any() else None,
        )

    def by_segment(
        self, settings: ModelSettings, rows: Ints, has_stream: Callable[[str], bool] = bool, room: int = sys.maxsize
    ) -> Iterator[tuple[str | None, Ints]]:
        """Some of one model's rows, by segment: the whole stream first.

        Of a field's values that have no stream, only the first `room` can get one. The rest come together, as None.
        """
        yield "", rows
        for name in settings.segments:
            if column := self.segments.get(name):
                # One text can stand under several codes.
                merged = Texts.of(column.values) if len(column.values) <= len(rows) else None
                if merged:
                    cells = Texts(merged.values, merged.codes.take(pick(column.codes, picker(rows))))
                else:
                    cells = Texts.of(column[rows].cells())
                codes, segments = cells.codes, [value and f"{name}={value}" for value in cells.values]
                if len(segments) > room:
                    present, first = np.unique(codes, return_index=True)
                    new = [c for c in present[first.argsort()].tolist() if (s := segments[c]) and not has_stream(s)]
                    codes = np.where(np.isin(codes, new[room:]), -1, codes)
                for code, found in groups(codes):
                    if code < 0 or segments[code]:
                        yield None if code < 0 else segments[code], rows.take(found)


_MANY_ROWS = 100_000
_ABSENT = {"class_scores": None, "label_weight": np.nan, "replaced": None, "features": b""}
_PLAIN = JoinedRows.__slots__[: -1 - len(_ABSENT)]
NO_ROWS = JoinedRows(*[np.empty(0)] * len(_PLAIN), {})  # type: ignore[arg-type, call-arg]


def packed_features(features: Sequence[bytes | None]) -> NDArray[np.bytes_] | None:
    """A row's features are a byte each, and then the number of the bins that they were put in, which is never 0."""
    return np.array([each or b"" for each in features]) if any(features) else None


def unpacked_features(features: NDArray[np.bytes_]) -> list[bytes | None]:
    return [each or None for each in features.tolist()]


def picker(rows: Ints) -> Ints | slice:
    """Of ascending rows. An unbroken run is picked out with no copy."""
    return slice(rows[0], rows[-1] + 1) if len(rows) and rows[-1] - rows[0] + 1 == len(rows) else rows


def pick(column: NDArray[Cell], rows: Rows) -> NDArray[Cell]:
    """`column[rows]`, which for row numbers takes three times as long."""
    return column[rows] if isinstance(rows, slice) or rows.dtype == np.bool_ else column.take(rows)


def groups(codes: NDArray[np.integer[Any]]) -> Iterator[tuple[int, Ints]]:
    """Each distinct code with the rows that hold it, in order."""
    if not len(codes):
        return
    low, high = int(codes.min()), int(codes.max())
    if low == high:
        yield low, np.arange(len(codes))
        return
    # numpy sorts 16-bit integers by radix, several times faster.
    small = (codes - low).astype(np.min_scalar_type(high - low))
    order = small.argsort(kind="stable")
    small = small.take(order)
    for start, stop in pairwise([0, *(np.flatnonzero(small[1:] != small[:-1]) + 1).tolist(), len(order)]):
        yield low + small.item(start), order[start:stop]


def one_against_rest(pairs: Pairs, index: int) -> Pairs:
    return Pairs(pairs.score[:, index], pairs.label == index, pairs.time, pairs.predicted, pairs.weight, pairs.key)


def binary_pairs_by_segment(batch: Batch, settings: ModelSettings) -> dict[str, Pairs]:
    """The pairs of a batch as the binary streams of one model would get them: for a reference."""
    known = outcomes(settings)
    outcome = batch.label.numbered(known, NO_OUTCOME)
    joined = JoinedRows.of_scores(batch, np.zeros(len(batch), np.int64), outcome, batch.time, batch.time)
    # A reload may have changed `classes` since the batch was checked.
    widths = np.array([len(scores or ()) for scores in batch.class_scores]) if batch.class_scores else 0
    rows = np.flatnonzero((outcome >= 0) & ~np.isnan(batch.score) & (widths == len(settings.classes or ())))
    if settings.classes is None:
        return {segment or "": joined.pairs(settings, found) for segment, found in joined.by_segment(settings, rows)}
    pairs = joined.pairs(settings, rows)
    return {f"class={name}": one_against_rest(pairs, index) for index, name in enumerate(settings.classes)}
