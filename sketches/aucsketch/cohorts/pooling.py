"""One AUC from several groups of pairs, comparing only pairs of the same group."""

import math
from collections.abc import Iterable

from msgspec import Struct

from aucsketch.figures import Options, binary_figures
from aucsketch.figures.delong import TAIL, Z
from aucsketch.table import ScoreTable


class Tally(Struct, frozen=True, array_like=True):
    """An AUC with what it takes to pool it. The AUC needs one pair of each class, and its interval two."""

    positives: int = 0
    negatives: int = 0
    comparisons: float = 0.0
    """The weight of the positives times that of the negatives. U is `auc` times this."""
    auc: float | None = None
    variance: float | None = None
    lower: float | None = None
    upper: float | None = None

    @property
    def gini(self) -> float | None:
        return None if self.auc is None else 2 * self.auc - 1

    @staticmethod
    def of(table: ScoreTable) -> "Tally":
        found = binary_figures(table, Options(), ("auc", "auc_stderr", "auc_lower", "auc_upper"))
        variance = found["auc_stderr"] ** 2 if "auc_stderr" in found else None
        interval = found.get("auc_lower"), found.get("auc_upper")
        comparisons = math.prod(table.class_weights())
        return Tally(table.positives, table.negatives, comparisons, found.get("auc"), variance, *interval)


def pool(tallies: Iterable[Tally]) -> Tally:
    """The sum of U over the sum of the comparisons, whatever the order. The groups count as independent."""
    groups = list(tallies)
    counts = sum(group.positives for group in groups), sum(group.negatives for group in groups)
    ranked = [(group, group.auc) for group in groups if group.auc is not None]
    if not ranked:
        return Tally(*counts)
    if len(ranked) == 1:
        only = ranked[0][0]
        return Tally(*counts, only.comparisons, only.auc, only.variance, only.lower, only.upper)
    comparisons = math.fsum(group.comparisons for group, _ in ranked)
    auc = math.fsum(group.comparisons * own for group, own in ranked) / comparisons
    # DeLong has no figure for a class of one. No single comparison varies more than auc (1 - auc).
    variance = math.fsum(
        (group.comparisons / comparisons) ** 2 * (auc * (1 - auc) if group.variance is None else group.variance)
        for group, _ in ranked
    )
    if variance and 0 < auc < 1:
        odds_ratio = math.exp(min(Z * math.sqrt(variance) / (auc * (1 - auc)), 700))
        lower, upper = auc / (auc + (1 - auc) * odds_ratio), auc / (auc + (1 - auc) / odds_ratio)
    else:
        # Every comparison ended alike: Clopper and Pearson's bound, as for a single table.
        alike = math.pow(TAIL, 1 / sum(min(group.positives, group.negatives) for group, _ in ranked))
        lower, upper = auc * alike, 1 - (1 - auc) * alike
    return Tally(*counts, comparisons, auc, variance, lower, upper)
