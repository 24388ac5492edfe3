"""The figures of cohorts at each horizon."""

from collections.abc import Iterator

from msgspec import Struct

from aucsketch.cohorts.pooling import pool
from aucsketch.drift.early import Early
from aucwatch.export.view import View
from aucwatch.monitor.signals.timeline import rfc3339

LATEST_PERIODS = 7


class CohortFigures(Struct):
    model: str
    version: str
    segment: str
    start: str | None
    horizon: str
    complete: bool
    """The period's end plus the horizon has passed, and no event of it was left out."""
    positives: int
    negatives: int
    auc: float | None
    gini: float | None
    auc_lower: float | None
    auc_upper: float | None


class HorizonFigures(Struct):
    """The latest complete cohorts of all versions, and the reference's at the same age."""

    model: str
    segment: str
    horizon: str
    auc: float | None
    reference_auc: float | None


def cohort_figures(view: View, horizon: float | None = None) -> Iterator[CohortFigures]:
    """`horizon` picks one, by its seconds."""
    for model, segment in view.cohort_names:
        horizons = [each for each in view.settings.of(model).labels.all_horizons if horizon in (None, each.seconds)]
        for cohort, whole in view.cohorts(model, segment):
            for each in horizons if view.selection.version in (None, cohort.version) else ():
                if tally := cohort.tally(each.seconds):
                    place = model, cohort.version, segment, rfc3339(cohort.start), each.name
                    complete = whole and cohort.complete(each.seconds, view.labelled_until[model])
                    yield CohortFigures(
                        *place,
                        complete,
                        tally.positives,
                        tally.negatives,
                        tally.auc,
                        tally.gini,
                        tally.lower,
                        tally.upper,
                    )


def horizon_figures(view: View, model: str, segment: str, early: Early | None) -> Iterator[HorizonFigures]:
    settings = view.settings.of(model)
    cohorts = [found for found in view.cohorts(model, segment) if settings.champion in (None, found[0].version)]
    unbroken = [each for each, whole in cohorts if whole]
    for horizon in settings.labels.all_horizons if cohorts else ():
        aged = [(each, whole) for each, whole in cohorts if each.end + horizon.seconds <= view.labelled_until[model]]
        starts = sorted({each.start for each, _ in aged})[-LATEST_PERIODS:]
        recent = [(each, whole) for each, whole in aged if each.start >= starts[0]]
        complete = [
            each for each, whole in recent if whole and each.complete(horizon.seconds, view.labelled_until[model])
        ]
        # What is left of the periods, if most lost their rows early, would not speak for them.
        complete = complete if 2 * len(complete) > len(recent) else []
        latest = pool(filter(None, (each.tally(horizon.seconds) for each in complete)))
        reference = early.reference_tally(unbroken, horizon.seconds, view.labelled_until[model]) if early else None
        yield HorizonFigures(model, segment, horizon.name, latest.auc, reference.auc if reference else None)
