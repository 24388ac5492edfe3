"""ROC and precision-recall curves, thinned to a bounded number of true points."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from aucsketch.arrays import Floats, Ints
from aucsketch.figures.options import Options
from aucsketch.figures.sweep import sweep
from aucsketch.table import ScoreTable

FEWEST_POINTS = 4


@dataclass(frozen=True, slots=True)
class RocCurve:
    fpr: list[float]
    tpr: list[float]
    threshold: list[float | None]
    """The raw cut-off that gives each point. None at the one end where no score in the window does."""


@dataclass(frozen=True, slots=True)
class PrecisionRecallCurve:
    recall: list[float]
    precision: list[float]
    threshold: list[float | None]


@dataclass(frozen=True, slots=True)
class Curves:
    roc: RocCurve
    precision_recall: PrecisionRecallCurve


def curves(table: ScoreTable, options: Options, max_points: int) -> Curves:
    """Both curves, strictest threshold first, each of at most `max_points` points; empty without both classes.

    A curve that fits is whole. Otherwise a dropped ROC point is within 2 / (max_points // 2) of a kept one in
    TPR + FPR, and each of max_points // 4 equal bands of recall keeps its ends and its best and worst precision.
    """
    if max_points < FEWEST_POINTS:
        raise ValueError(f"a curve needs at least {FEWEST_POINTS} points, not {max_points}")
    positive, negative = table.class_weights()
    if not positive or not negative:
        return Curves(RocCurve([], [], []), PrecisionRecallCurve([], [], []))

    def along_roc(true: Floats, false: Floats) -> Ints:
        return np.union1d(*_bands((true / positive + false / negative) / 2, max_points // 2))

    def along_recall(true: Floats, false: Floats) -> Ints:
        precision = true / (true + false)
        kept = []
        for first, last in zip(*_bands(true / positive, max_points // 4), strict=True):
            band = precision[first : last + 1]
            kept += [first, last, first + band.argmin(), first + band.argmax()]
        return np.unique(kept)

    rows = len(table.score)
    row, true, false = _points(table, along_roc if rows >= max_points else None, origin=True)
    roc = RocCurve((false / false[-1]).tolist(), (true / true[-1]).tolist(), _thresholds(table, options, row))
    row, true, false = _points(table, along_recall if rows > max_points else None, origin=False)
    recall, precision = true / true[-1], true / (true + false)
    return Curves(roc, PrecisionRecallCurve(recall.tolist(), precision.tolist(), _thresholds(table, options, row)))


def _bands(progress: Floats, bands: int) -> tuple[Ints, Ints]:
    """Cut 0..1 into equal bands, and give the first and last index of each that the rising `progress` visits."""
    band = np.minimum((progress * bands).astype(np.int64), bands - 1)
    first = np.flatnonzero(np.diff(band, prepend=-1))
    return first, np.append(first[1:], len(band)) - 1


def _points(
    table: ScoreTable, choose: Callable[[Floats, Floats], Ints] | None, origin: bool
) -> tuple[Ints, Floats, Floats]:
    """Each chosen point's row, true positives and false positives. The origin is the row above the top one."""

    def thinned(row: Ints, true: Floats, false: Floats) -> tuple[Ints, Floats, Floats]:
        kept = slice(None) if choose is None else choose(true, false)
        return row[kept], true[kept], false[kept]

    parts = [(np.array([len(table.score)]), np.zeros(1), np.zeros(1))] if origin else []
    for rows, _, _, true, false in sweep(table):
        parts.append(thinned(np.arange(rows.start, rows.stop)[::-1], true[::-1], false[::-1]))
    # A band may span several stretches, so their choices are thinned once more.
    return thinned(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _thresholds(table: ScoreTable, options: Options, rows: Ints) -> list[float | None]:
    if options.flipped:
        # A flipped model calls a pair positive strictly below the cut-off, which is thus the next raw score up.
        return [0.0 - float(table.score[row - 1]) if row else None for row in rows]
    return [float(table.score[row]) if row < len(table.score) else None for row in rows]
