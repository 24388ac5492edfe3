"""How far an AUC can be trusted, for deciding whether to raise an alarm."""

from aucsketch.figures import auc_and_variance
from aucsketch.table import ScoreTable

MIN_EFFECTIVE_PAIRS = 10


def auc_and_guarded_variance(table: ScoreTable) -> tuple[float, float] | None:
    """The AUC and DeLong's variance, unless a few weights carry a class.

    Those pairs then set the AUC, so they hardly deviate from it, and DeLong's figure shrinks just when it should grow.
    The largest variance that so few pairs can have takes its place.
    """
    found = auc_and_variance(table)
    if found is None or table.positive_squared is None or table.negative_squared is None:
        return found
    positive, negative = table.class_weights()
    effective = min(positive**2 / table.positive_squared.sum(), negative**2 / table.negative_squared.sum())
    return found if effective >= MIN_EFFECTIVE_PAIRS else (found[0], max(found[1], 0.25 / float(effective)))
