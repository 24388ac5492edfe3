"""Gini against its reference, by window, vintage and age, with the rule that makes it green, amber or red."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from aucwatch.config.model import GiniThresholds

FEWEST = 20
"""Pairs of each class. With fewer, even the interval cannot be trusted."""
SHOWN_VINTAGES = 60
REFERENCE_PAIRS = 400
"""Of each class, where the first vintages serve as the reference. The Gini is then good to about 0.05."""
_ROUNDING = 1e-12

Rating = Literal["red", "amber", "green", "incomplete", "too few", "no reference"]
COLOURS = ("red", "amber", "green")
Figures = Mapping[str, Any]


class Gini(Struct):
    name: str
    """Of the window or the vintage."""
    version: str
    horizon: str | None
    positives: int
    negatives: int
    gini: float | None
    lower: float | None
    upper: float | None
    reference: float | None
    rating: Rating = "no reference"
    by_chance: bool = False
    """It is amber, and its interval still reaches the reference."""


def rated(name: str, figures: Figures, reference_auc: float | None, thresholds: GiniThresholds) -> Gini:
    """`figures` is a row of the report's `windows`, `periods` or `cohorts`."""
    aucs = figures["auc"], figures["auc_lower"], figures["auc_upper"], reference_auc
    gini, lower, upper, reference = (None if auc is None else 2 * auc - 1 for auc in aucs)
    counts = int(figures["positives"]), int(figures["negatives"])
    row = Gini(name, figures["version"], figures.get("horizon"), *counts, gini, lower, upper, reference)
    if not figures.get("complete", True):
        row.rating = "incomplete"
    elif gini is None or upper is None or min(counts) < FEWEST:
        row.rating = "too few"
    elif upper < 0:
        row.rating = "red"
    elif reference is not None:
        fall = reference - gini + _ROUNDING
        row.by_chance = fall >= thresholds.amber and upper >= reference
        clearly_red = fall >= thresholds.red and not row.by_chance
        row.rating = "red" if clearly_red else "amber" if fall >= thresholds.amber else "green"
    return row


def auc_of_first(vintages: Sequence[Figures]) -> float | None:
    """The mean AUC of the first complete vintages, by their comparisons. None until they hold enough pairs."""
    positives = negatives = comparisons = wins = 0
    for row in sorted(vintages, key=lambda row: row["period"]):
        if row["complete"] and row["auc"] is not None:
            positives, negatives = positives + row["positives"], negatives + row["negatives"]
            comparisons += row["positives"] * row["negatives"]
            wins += row["positives"] * row["negatives"] * row["auc"]
            if min(positives, negatives) >= REFERENCE_PAIRS:
                return float(wins / comparisons)
    return None


def worst(rows: Iterable[Gini]) -> Gini | None:
    """Of those that have a colour."""
    coloured = (row for row in rows if row.rating in COLOURS)
    return min(coloured, key=lambda row: (COLOURS.index(row.rating), row.gini), default=None)


def latest_judged(rows: Sequence[Gini]) -> Gini | None:
    """Vintages' names sort by time. Where several versions served in one, the worst stands for it."""
    latest = max((row.name for row in rows if row.rating in COLOURS and row.name[0].isdigit()), default=None)
    return worst(row for row in rows if row.name == latest)


class Vintages(Struct):
    horizons: list[str | None]
    """Ascending. None stands for all the labels that came."""
    rows: list[Gini]
    left_out: int

    @staticmethod
    def of(rows: Sequence[Gini], horizons: Sequence[str | None]) -> "Vintages":
        """The latest complete vintages and the latest incomplete ones, so that neither crowds out the other."""
        names = {row.name for row in rows}
        young = {row.name for row in rows if row.rating == "incomplete"}
        shown = {*sorted(names - young)[-SHOWN_VINTAGES:], *sorted(young)[-SHOWN_VINTAGES:]}
        kept = sorted((row for row in rows if row.name in shown), key=lambda row: (row.name, row.version))
        return Vintages(list(horizons), kept, len(names - shown))

    def at(self, horizon: str | None) -> list[Gini]:
        return [row for row in self.rows if row.horizon == horizon]
