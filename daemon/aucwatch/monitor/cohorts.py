"""Each stream's predictions by period of scoring time. Cohorts outlive their stream, since versions come and go."""

import math
from collections.abc import Callable, Iterable, MutableMapping

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Floats, Ints
from aucsketch.cohorts.cohort import IGNORED, Cohort
from aucsketch.cohorts.periods import Period, period_end, period_starts
from aucwatch.config.model import DAY, Labels, ModelSettings, Settings
from aucwatch.monitor.catalog import Catalog
from aucwatch.monitor.changes import ChangeTracker, Key
from aucwatch.monitor.joined import JoinedRows, groups, pick, picker
from aucwatch.monitor.stream import Stream
from aucwatch.monitor.version import Version

MOST_SEGMENTS = 50
"""Of one model. Each has a cohort for every period, so thousands would not fit."""
KEPT_PERIODS = 400
CUT_SHORT = (
    "limits.cohort_pairs is reached, so cohorts close before their labels are all in, and stay incomplete. "
    "Raise the limit, or lower labels.sample. Windows are not affected."
)
RESHAPED = "its cohorts begin anew, since the config gives them another period or labels.release"


class HeldCohort(Struct):
    cohort: Cohort
    touched: float = -math.inf
    left_out: int = 0
    """Scores and labels that came after it was closed."""


def begin_cohorts(version: Version, joined: JoinedRows, rows: Ints, labels: Labels) -> None:
    """Call with a version's rows before they are counted. Complete pairs need no cohorts, unless the config asks."""
    asked = labels.release == "on_maturity" or labels.cohort != "auto" or labels.horizons is not None
    at = picker(rows)
    if version.cohorts_since is None and len(
        first := np.flatnonzero(asked | ~pick(joined.ends, at) | ~pick(joined.begins, at))
    ):
        before = rows[: first[0]]
        version.cohorts_since = float(np.fmax.reduce(joined.predicted[before], initial=version.last_scored))


class Cohorts:
    def __init__(self, saved: MutableMapping[str, bytes]) -> None:
        self.tracker = ChangeTracker(
            "cohort", HeldCohort, saved, lambda held: [(held.cohort, n) for n in Cohort.BUFFERS]
        )
        """By model, segment, version and start."""
        self.keeps_all = False
        self.keys: dict[str, dict[str, set[Key]]] = {}
        """By model and segment."""
        for key in self.tracker.states:
            self.keys.setdefault(key[0], {}).setdefault(key[1], set()).add(key)

    def of(self, model: str, segment: str) -> list[HeldCohort]:
        found = (self.tracker.states[key] for key in self.keys.get(model, {}).get(segment, ()))
        return sorted(found, key=lambda held: (held.cohort.start, held.cohort.version))

    def take(self, stream: Stream, index: int | None, joined: JoinedRows, rows: Ints, since: float) -> None:
        """`index` is the class of a class's stream. A period that began by `since` would be partial, so it has none."""
        (model, version, segment), settings = stream.key, stream.settings
        segments, period = self.keys.setdefault(model, {}), settings.labels.period
        if not (
            segment in segments or not segment or settings.classes or self.keeps_all or len(segments) <= MOST_SEGMENTS
        ):
            return
        keys = segments.setdefault(segment, set())
        at = picker(rows)
        replaces = pick(joined.replaces, at)
        telling = pick(joined.begins, at) | pick(joined.meets, at) | replaces
        if not (matures := settings.labels.release == "on_maturity"):
            telling &= pick(joined.labelled, at) | replaces
        rows = rows[telling & ~np.isnan(pick(joined.predicted, at))]
        for start, found in _by_period(pick(joined.predicted, picker(rows)), period):
            if start > since:
                if (key := (model, segment, version, str(start))) not in keys:
                    keys.add(key)
                    self.tracker.put(key, HeldCohort(Cohort(version, start, period_end(start, period), matures)))
                held = self.tracker.edit(key)
                held.touched = joined.moment.item(rows[found[-1]])
                if held.cohort.closed:
                    held.left_out += len(found)
                else:
                    _add(held.cohort, joined[picker(rows.take(found))], settings, index)

    def close_old(self, settings: Settings, now: float, waiting: int) -> set[str]:
        """Keep only the figures of cohorts that can change no more, and of the oldest past `limits.cohort_pairs`.

        `waiting` is the number of predictions that have yet to mature. Their scores are beyond the limit, as is a
        tenth more, for the period that is maturing. Returns the models that had a cohort closed early.
        """
        cut_short = set[str]()
        if self.keeps_all:
            return cut_short
        excess = sum(held.cohort.rows for held in self.tracker.states.values()) - settings.limits.cohort_pairs
        excess -= waiting + waiting // 10
        for key, held in sorted(self.tracker.states.items(), key=lambda item: (item[1].cohort.start, item[0])):
            labels, cohort = settings.of(key[0]).labels, held.cohort
            # A backfill's periods are long past, and more of it may follow.
            spent = now > max(cohort.end + labels.wait + labels.correct_for, held.touched + max(labels.grace, DAY))
            if not cohort.closed and (spent or excess > 0):
                excess -= cohort.rows
                self.close(key, labels, now)
                if now < cohort.end + labels.wait + labels.correct_for:
                    cut_short.add(key[0])
        for keys in [keys for segments in self.keys.values() for keys in segments.values() if len(keys) > KEPT_PERIODS]:
            old = sorted({int(key[3]) for key in keys})[:-KEPT_PERIODS]
            for key in [
                key for key in keys if old and int(key[3]) <= old[-1] and self.tracker.states[key].cohort.closed
            ]:
                keys.remove(key)
                self.tracker.remove(key)
        return cut_short

    def configure(self, old: Settings, catalog: Catalog, now: float) -> set[str]:
        """The catalog has new settings. Returns the models whose cohorts go, for another period or release rule."""

        def shape(settings: Settings, model: str) -> tuple[str, str]:
            return settings.of(model).labels.period, settings.of(model).labels.release

        reshaped = {model for model in self.keys if shape(old, model) != shape(catalog.settings, model)}
        self.drop(lambda key: key[0] in reshaped or not catalog.allows(*key[:2]))
        for version in catalog.versions.values():
            version.cohorts_since = None if version.model in reshaped else version.cohorts_since
        for key, held in self.tracker.states.items():
            # A wait that has ended is not reopened, so a longer one would lack its later labels.
            labels = old.of(key[0]).labels
            if labels.wait < catalog.settings.of(key[0]).labels.wait and held.cohort.start + labels.wait < now:
                self.close(key, labels, now)
        return reshaped

    def close(self, key: Key, labels: Labels, now: float) -> None:
        self.tracker.edit(key).cohort.close([horizon.seconds for horizon in labels.all_horizons], now)

    def drop(self, chosen: Callable[[Key], bool]) -> None:
        for key in [key for key in self.tracker.states if chosen(key)]:
            self.tracker.remove(key)
            (segments := self.keys[key[0]])[key[1]].remove(key)
            if not segments[key[1]]:
                del segments[key[1]]


def _by_period(time: Floats, period: Period) -> Iterable[tuple[int, Ints]]:
    """Each period's start, with its rows. Mostly the earliest and the latest time show that there is only one."""
    if not len(time):
        return []
    first, last = period_starts(np.array([time.min(), time.max()]), period).tolist()
    return (
        [(int(first), np.arange(len(time)))] if first == last else groups(period_starts(time, period).astype(np.int64))
    )


def _add(cohort: Cohort, joined: JoinedRows, settings: ModelSettings, index: int | None) -> None:
    score = joined.scores(settings, slice(None))
    score, weight = score if index is None else score[:, index], joined.weight if settings.weighted else None

    def labels_of(rows: JoinedRows, chosen: np.ndarray, sign: int) -> None:
        if not chosen.any():
            return
        outcome, delay = rows.outcome[chosen], (rows.time - rows.predicted)[chosen]
        outcome = outcome if index is None else np.where(outcome < 0, IGNORED, outcome == index)
        final = rows.final_weight[chosen] if settings.weighted else None
        (cohort.add_labels if sign > 0 else cohort.withdraw)(score[chosen], outcome, delay, final)
        if cohort.on_maturity and weight is not None and final is not None and (moved := final != weight[chosen]).any():
            _reweigh(cohort, score[chosen][moved], *(weight[chosen][moved], final[moved])[::sign])

    cohort.add_scores(score[joined.begins], None if weight is None else weight[joined.begins])
    labels_of(joined, joined.meets | (joined.begins & joined.labelled), 1)
    if joined.replaced is not None:
        labels_of(was := joined.as_replaced(), was.labelled & joined.replaces, -1)


def _reweigh(cohort: Cohort, score: Floats, old: Floats, new: Floats) -> None:
    """A label's weight takes the place of its prediction's. A cohort only appends, so the old row is ignored."""
    cohort.add_labels(score, np.full(len(score), IGNORED), np.zeros(len(score)), old)
    cohort.add_scores(score, new)
