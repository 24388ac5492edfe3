"""What has happened to predictions, on its way from the history to the streams."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Flags, Floats, Ints, Keys, groups, pick, picker
from aucsketch.pairs import Pairs
from aucwatch.config.model import ModelSettings
from aucwatch.events import NO_OUTCOME, Batch, Rows, Texts, outcomes
from aucwatch.priority import MANY, give_way

# Where a prediction stands. It has ended in the last three.
ABSENT, PENDING, LABELLED, UNLABELLED, TAKEN_OUT = range(5)

States = NDArray[np.int8]


@dataclass(slots=True)
class JoinedRows:
    """Each row moves one prediction from one state to another, or to the same with another label."""

    version: Ints
    """The serial number of the version that made the score."""
    before: States
    after: States
    outcome: Ints
    """The class of the pair that it now gives the windows. Negative if it gives none."""
    score: Floats
    time: Floats
    """The pair's."""
    predicted: Floats
    moment: Floats
    """The monitor's clock when the row came about."""
    weight: Floats
    key: Keys
    segments: dict[str, Texts]
    # A column that no row has is None.
    delay: Floats | None = None
    """Where a first label has come; NaN elsewhere, and infinity where the times are unknown."""
    was: Ints | None = None
    """The class of the pair that it gave the windows before."""
    in_place: Flags | None = None
    """The row corrects the past, so its pair belongs among the earlier ones."""
    class_scores: Floats | None = None
    """A column for each class, padded where models differ."""
    features: NDArray[np.bytes_] | None = None
    """A byte for each, and then the number of the bins that they were put in."""
    group: Keys | None = None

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
        ends = np.cumsum([len(part) for part in parts]).tolist()
        for name, absent in _ABSENT.items():
            if found := [
                (end, each) for part, end in zip(parts, ends, strict=True) if (each := getattr(part, name)) is not None
            ]:
                widest = max((each for _, each in found), key=lambda each: (each.shape[1:], each.itemsize))
                setattr(whole, name, column := np.full((len(whole), *widest.shape[1:]), absent, widest.dtype))
                for end, each in found:
                    column[(slice(end - len(each), end), *map(slice, each.shape[1:]))] = each
        return whole

    def runs(self) -> Iterator[tuple["JoinedRows", bool]]:
        """Unbroken runs of rows, each with whether they correct the past."""
        if self.in_place is None:
            yield self, False
            return
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(self.in_place)) + 1).tolist(), len(self)]):
            yield self[start:stop], bool(self.in_place[start])

    def scores(self, settings: ModelSettings, rows: Rows) -> Floats:
        """The scores of one model's rows: higher means positive, or a column for each class."""
        if settings.classes is None:
            return oriented(pick(self.score, rows), settings)
        width = len(settings.classes)
        return np.empty((0, width)) if self.class_scores is None else self.class_scores[rows, :width]

    def pairs(self, settings: ModelSettings, rows: Rows) -> Pairs:
        """One model's released rows, with only the columns that its figures read."""
        return Pairs(
            score=self.scores(settings, rows),
            label=pick(self.outcome, rows).astype(np.bool_ if settings.classes is None else np.uint16),
            time=pick(self.time, rows),
            predicted=pick(self.predicted, rows) if pick(self.before, rows).any() else None,
            weight=pick(self.weight, rows) if settings.weighted else None,
            key=key if (key := pick(self.key, rows)).any() else None,
            group=pick(self.group, rows) if settings.group and self.group is not None else None,
        )


_MANY_ROWS = 100_000
_ABSENT = {"delay": np.nan, "was": NO_OUTCOME, "in_place": False, "class_scores": np.nan, "features": b"", "group": 0}
_PLAIN = [each.name for each in fields(JoinedRows)][: -1 - len(_ABSENT)]
NO_ROWS = JoinedRows(*[np.empty(0)] * len(_PLAIN), {})  # type: ignore[arg-type, call-arg]


def oriented(score: Floats, settings: ModelSettings) -> Floats:
    return score if settings.higher_score == "positive" else 0.0 - score


def by_segment(
    columns: dict[str, Texts],
    settings: ModelSettings,
    rows: Ints,
    has_stream: Callable[[str], bool] = bool,
    room: int = sys.maxsize,
) -> Iterator[tuple[str | None, Ints]]:
    """Some of one model's rows, by segment: the whole stream first.

    Of a field's values that have no stream, only the first `room` can get one. The rest come together, as None.
    """
    yield "", rows
    for name in settings.segments:
        if column := columns.get(name):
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


def one_against_rest(pairs: Pairs, index: int) -> Pairs:
    return Pairs(pairs.score[:, index], pairs.label == index, pairs.time, pairs.predicted, pairs.weight, pairs.key)


def binary_pairs_by_segment(batch: Batch, settings: ModelSettings) -> dict[str, Pairs]:
    """The pairs of a batch as the binary streams of one model would get them: for a reference."""
    outcome = batch.label.numbered(outcomes(settings), NO_OUTCOME)
    # A reload may have changed `classes` since the batch was checked.
    widths = 0 if batch.class_scores is None else np.count_nonzero(~np.isnan(batch.class_scores), axis=1)
    rows = np.flatnonzero((outcome >= 0) & ~np.isnan(batch.score) & (widths == len(settings.classes or ())))
    weight = np.ones(len(batch)) if batch.weight is None else np.nan_to_num(batch.weight, nan=1.0)
    pairs = Pairs(oriented(batch.score, settings), outcome, batch.time, None, weight if settings.weighted else None)
    if settings.classes is None:
        pairs.label = outcome == 1
        return {segment or "": pairs[found] for segment, found in by_segment(batch.segments, settings, rows)}
    pairs = pairs[rows]
    width = len(settings.classes)
    pairs.score = (
        batch.class_scores[rows, :width] if batch.class_scores is not None and len(rows) else np.empty((0, width))
    )
    return {f"class={name}": one_against_rest(pairs, index) for index, name in enumerate(settings.classes)}
