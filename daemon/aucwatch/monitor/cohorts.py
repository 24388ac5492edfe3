"""Each stream's predictions by period of scoring time. They are read from the history, and only their figures are kept.

Cohorts outlive their stream, since versions come and go, and their rows.
"""

import math
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from operator import attrgetter

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from aucsketch.arrays import Floats, Ints, groups
from aucsketch.cohorts.cohort import IGNORED, UNLABELLED, Cohort, Members, Outcomes
from aucsketch.cohorts.periods import Period, period_end, period_starts
from aucsketch.cohorts.profile import Positives
from aucwatch.config.model import DAY, ModelSettings, Settings
from aucwatch.events import Texts
from aucwatch.history.rules import CORRECTS
from aucwatch.history.snapshot import Predictions, Snapshot, texts_of
from aucwatch.history.table import BLOCK
from aucwatch.monitor.changes import ChangeTracker, Key
from aucwatch.monitor.joined import ABSENT, PENDING, JoinedRows, by_segment, oriented

MOST_SEGMENTS = 250
"""The largest of each period have cohorts. Every cohort keeps about a kilobyte, for 400 periods."""
KEPT_PERIODS = 400
_ROWS_FOR_A_COHORT = 500
"""Its figures take as long as reading so many rows."""


class HeldCohort(Struct):
    cohort: Cohort
    left_out: bool = False
    """Scores or corrections have come since its rows left the history."""


class Earlier(Struct):
    """The predictions of a cohort that was open when the history began, and which that lacks. They change no more."""

    score: Floats
    weight: Floats | None
    delay: Floats
    outcome: Outcomes

    def members(self, horizons: Sequence[float]) -> Members:
        return Members.at_ages(self.score, self.weight, self.delay, self.outcome, horizons)[self.score.argsort()]


class Periods(Struct):
    """Of one model, by their starts."""

    outdated: dict[float, None] = {}
    """Those whose rows have changed since their figures were worked out, longest ago first."""
    open: set[float] = set()


class Cohorts:
    def __init__(self, saved: MutableMapping[str, bytes]) -> None:
        self.tracker = ChangeTracker("cohort", HeldCohort, saved)
        """By model, segment, version and start."""
        self.periods = ChangeTracker("periods", Periods, saved)
        self.earlier = ChangeTracker("earlier", Earlier, saved)
        """By the key of the cohort."""
        self.keeps_all = False
        self.as_of = math.inf
        """While `replay` plays the past, what has yet to happen is left out."""
        self._foreseen: dict[tuple[str, float], list[tuple[Key, Cohort, Positives | None]]] = {}
        """There, by model and start, the periods that are over. Each is read once, and emptied when it closes."""
        self.keys: dict[str, dict[str, set[Key]]] = {}
        """By model and segment."""
        self._by_start: dict[str, dict[float, set[Key]]] = {}
        for key, held in list(self.tracker.states.items()):
            self._list(key, held)

    def of(self, model: str, segment: str) -> list[HeldCohort]:
        found = map(self.tracker.states.__getitem__, self.keys.get(model, {}).get(segment, ()))
        return sorted(found, key=attrgetter("cohort.start", "cohort.version"))

    def starts(self, model: str) -> list[float]:
        return sorted(self._by_start.get(model, ()))

    def put(self, key: Key, held: HeldCohort) -> None:
        self.tracker.put(key, held)
        self._list(key, held)

    def _list(self, key: Key, held: HeldCohort) -> None:
        self.keys.setdefault(key[0], {}).setdefault(key[1], set()).add(key)
        self._by_start.setdefault(key[0], {}).setdefault(held.cohort.start, set()).add(key)

    def drop(self, model: str, chosen: Callable[[Key], bool] = bool) -> None:
        self._remove([key for keys in self.keys.get(model, {}).values() for key in keys if chosen(key)])

    def _remove(self, keys: Sequence[Key]) -> None:
        for key in keys:
            start = self.tracker.states[key].cohort.start
            self.tracker.remove(key)
            for lists, name in (self.keys[key[0]], key[1]), (self._by_start[key[0]], start):
                lists[name].remove(key)  # type: ignore[index]
                if not lists[name]:  # type: ignore[index]
                    del lists[name]  # type: ignore[arg-type]

    def note(self, snapshot: Snapshot, joined: JoinedRows, rows: Ints, settings: Settings) -> None:
        """These rows of one model have changed their periods."""
        model, labels = snapshot.model, settings.of(snapshot.model).labels
        before, after, starts = joined.before.take(rows), joined.after.take(rows), self._by_start.get(model, {})
        is_pair = (before == ABSENT) & (after != PENDING)
        if not (starts or _asks_for_cohorts(settings.of(model))) and is_pair.all():
            return
        is_news = before == ABSENT if joined.was is None else (before == ABSENT) | (joined.was.take(rows) >= 0)
        # The end of a wait changes nothing.
        changes = is_news | (before == after) | (before != PENDING)
        changes |= False if joined.delay is None else ~np.isnan(joined.delay.take(rows))
        at = np.flatnonzero(changes & ~np.isnan(times := joined.predicted.take(rows)))
        for start, own in _by_period(times.take(at), labels.period, settings.timezone):
            if start <= snapshot.periods_since:
                for key in starts.get(start, ()) if is_news[at[own]].any() else ():
                    self.tracker.edit(key).left_out = True
            elif start in starts or _asks_for_cohorts(settings.of(model)) or not is_pair[at[own]].all():
                self.periods_of(model).outdated.setdefault(start)

    def periods_of(self, model: str) -> Periods:
        if (model,) not in self.periods.states:
            self.periods.put((model,), Periods())
        return self.periods.edit((model,))

    def outdated(self, snapshot: Snapshot, settings: Settings, now: float) -> list[tuple[float, int]]:
        """The periods to `refresh`, each with the work that it will take, in rows. Those that would not be kept go."""
        model, own = snapshot.model, settings.of(snapshot.model)
        if not (known := self.periods.states.get((model,))) or not known.outdated:
            return []
        starts, zones, found = self._by_start.get(model, {}), snapshot.predictions.zones(), []
        oldest = (
            -math.inf if self.keeps_all or own.watches_early else sorted({*known.outdated, *starts})[-KEPT_PERIODS:][0]
        )
        for start in list(known.outdated):
            end = period_end(start, own.labels.period, settings.timezone)
            if start < oldest and now > end + own.labels.wait + DAY:
                del self.periods_of(model).outdated[start]
            else:
                blocks = int(np.count_nonzero((zones[:, 1] >= start) & (zones[:, 0] < end)))
                found.append((start, blocks * BLOCK + _ROWS_FOR_A_COHORT * len(starts.get(start, ()))))
        return found

    def refresh(self, snapshot: Snapshot, settings: Settings, now: float, start: float) -> None:
        known, own = self.periods.states.get((snapshot.model,)), settings.of(snapshot.model)
        if known and start in known.outdated:
            if start > snapshot.periods_since:
                end = period_end(start, own.labels.period, settings.timezone)
                reached = min(now, snapshot.labelled_until(own.labels, now))
                self._work_out(snapshot, own, start, end, reached > end + own.labels.wait + DAY)
            del self.periods_of(snapshot.model).outdated[start]

    def _work_out(self, snapshot: Snapshot, settings: ModelSettings, start: float, end: float, closed: bool) -> None:
        model = snapshot.model
        foresees = end <= math.nextafter(self.as_of, math.inf) < math.inf
        if (found := self._foreseen.pop((model, start), None)) is None or not foresees:
            self._remove(list(self._by_start.get(model, {}).get(start, ())))
            found = list(self._read(snapshot, settings, start, end, math.inf if foresees else self.as_of))
        if foresees:  # A tally is read only once it is complete, and then the future adds nothing to it.
            self._foreseen[model, start] = [] if closed else found
        for key, cohort, positives in found:
            profile = positives.profile(self.as_of) if positives else None
            self.put(key, HeldCohort(replace(cohort, placements=profile, closed=closed)))
        (self.periods_of(model).open.discard if closed else self.periods_of(model).open.add)(start)

    def _read(
        self, snapshot: Snapshot, settings: ModelSettings, start: float, end: float, as_of: float
    ) -> Iterator[tuple[Key, Cohort, Positives | None]]:
        labels, early = settings.labels, settings.watches_early
        horizons = [each.seconds for each in labels.all_horizons]
        for version, segment, members in self._members(snapshot, settings, start, end, horizons, as_of):
            if labels.release == "on_label" and not early and (members.outcomes[-1] == UNLABELLED).all():
                continue
            tallies = [(each, members.tally(at, labels.unlabelled_are_negative)) for at, each in enumerate(horizons)]
            yield (
                (snapshot.model, segment, version, str(int(start))),
                Cohort(version, start, end, tallies, weighted=settings.weighted),
                members.positives(labels.wait, labels.sampled) if early else None,
            )

    def _members(
        self, snapshot: Snapshot, settings: ModelSettings, start: float, end: float, horizons: list[float], as_of: float
    ) -> Iterator[tuple[str, str, Members]]:
        earlier = {
            (key[2], key[1]): rows.members(horizons)
            for key, rows in self.earlier.states.items()
            if (key[0], key[3]) == (snapshot.model, str(int(start)))
        }
        for version, segment, members in members_of(snapshot, settings, start, end, horizons, as_of, bool(earlier)):
            yield version, segment, members.plus(more) if (more := earlier.pop((version, segment), None)) else members
        yield from ((*name, members) for name, members in earlier.items())

    def forget_earlier(self, model: str, chosen: Callable[[Key], bool] = bool) -> None:
        for key in filter(chosen, self.earlier.of_model(model)):
            self.earlier.remove(key)

    def close_old(self, snapshot: Snapshot, settings: Settings, now: float) -> None:
        """Call once `early` has looked. Cohorts whose rows are leaving the history keep the figures that they have."""
        model, labels = snapshot.model, settings.of(snapshot.model).labels
        wait, now = labels.wait, min(now, snapshot.labelled_until(labels, now))
        known, starts = self.periods.states.get((model,)) or Periods(), self._by_start.get(model, {})
        for start in sorted(each for each in known.open if now > each + wait or each <= snapshot.periods_since):
            cohorts = [self.tracker.states[key].cohort for key in starts.get(start, ())]
            is_spent = start not in known.outdated and all(now > each.end + wait + DAY for each in cohorts)
            if is_spent or start <= snapshot.periods_since:
                self.periods_of(model).open.remove(start)
                self._foreseen.get((model, start), []).clear()
                for key in starts.get(start, ()):
                    held = self.tracker.edit(key)
                    until = math.inf if is_spent else min(now, held.cohort.until)
                    held.cohort = replace(held.cohort, closed=True, until=until)
        for start in sorted(starts)[:-KEPT_PERIODS] if not self.keeps_all else ():
            if start not in known.open:
                self._remove(list(starts[start]))
        self.forget_earlier(model, lambda key: key not in self.tracker.states or int(key[3]) <= snapshot.periods_since)


def _asks_for_cohorts(settings: ModelSettings) -> bool:
    """Complete pairs need none, unless the config says otherwise."""
    labels = settings.labels
    stated = labels.release == "on_maturity" and ("release" not in labels.auto or "missing" not in labels.auto)
    return stated or labels.cohort != "auto" or labels.horizons is not None


def _by_period(time: Floats, period: Period, zone: str) -> Iterator[tuple[float, Ints]]:
    """Each period's start, with its rows. Mostly the earliest and the latest time show that there is only one."""
    if len(time):
        first, last = period_starts(np.array([time.min(), time.max()]), period, zone).tolist()
        starts = np.full(1, first) if first == last else period_starts(time, period, zone)
        for start, rows in groups(starts.astype(np.int64)):
            yield float(start), np.arange(len(time)) if first == last else rows


def members_of(
    snapshot: Snapshot,
    settings: ModelSettings,
    start: float,
    end: float,
    horizons: Sequence[float],
    as_of: float = math.inf,
    with_pairs: bool = False,
) -> Iterator[tuple[str, str, Members]]:
    """The predictions of a span of time, by version and segment. The last horizon must be the longest."""
    scans = snapshot.scan(start, min(end, math.nextafter(as_of, math.inf)))
    for name, members, columns in _by_version(snapshot, settings, scans, horizons, as_of, with_pairs):
        for index, each in enumerate(settings.classes or ()):
            own = [np.where(outcome < 0, outcome, outcome == index).astype(np.int8) for outcome in members.outcomes]
            score = members.score[:, index]
            yield (
                name,
                f"class={each}",
                Members(score, members.weight, members.delay, own, members.time)[score.argsort()],
            )
        if settings.classes is None:
            found = by_segment(columns, settings, np.arange(len(members.score)))
            for segment, at in sorted(found, key=lambda segment: -len(segment[1]))[: MOST_SEGMENTS + 1]:
                yield name, segment or "", members[at] if segment else members


def _by_version(
    snapshot: Snapshot,
    settings: ModelSettings,
    scans: Iterable[Predictions],
    horizons: Sequence[float],
    as_of: float,
    with_pairs: bool,
) -> list[tuple[str, Members, dict[str, Texts]]]:
    """With their segment fields. It gives a list, so that millions of unsorted rows are freed before figures are made.

    Scores of classes are left unsorted, since each class has an order of its own.
    """
    parts = [_columns(predictions, settings, horizons, as_of) for predictions in scans]
    if not parts:
        return []
    version, waits, time, score, weight, delay, *rest = (np.concatenate(each) for each in zip(*parts, strict=True))
    del parts
    whole = Members(score, weight if settings.weighted else None, delay, rest[: len(horizons)], time)
    fields = dict(zip(settings.segments, map(texts_of, rest[len(horizons) :]), strict=True))
    found = []
    for serial, rows in groups(version):
        if serial in snapshot.versions and (with_pairs or waits[rows].any() or _asks_for_cohorts(settings)):
            rows = rows if settings.classes else rows[score[rows].argsort()]
            found.append((snapshot.versions[serial], whole[rows], {name: each[rows] for name, each in fields.items()}))
    return found


def _columns(
    predictions: Predictions, settings: ModelSettings, horizons: Sequence[float], as_of: float
) -> list[np.ndarray]:
    rules, kind = settings.labels, np.int16 if settings.classes else np.int8
    last = predictions.labels(rules.cutoff, as_of)
    has_earlier = bool((last.previous >= 0).any())

    def at_age(age: float) -> tuple[Floats, np.ndarray]:
        labels = predictions.labels(age, as_of) if has_earlier else last
        # A correction that is dated past the wait counts from its end.
        delay = np.where(labels.flags & CORRECTS, np.minimum(labels.delay, rules.wait), labels.delay)
        outcome = np.where(delay <= age, labels.outcome, UNLABELLED)
        return delay, np.where(last.outcome == IGNORED, IGNORED, outcome).astype(kind)

    ages = [at_age(age) for age in horizons]
    score = oriented(predictions.score, settings) if predictions.class_scores is None else predictions.class_scores
    weight = predictions.weight(last) if settings.weighted else np.empty(0)
    columns = [
        predictions.version.copy(),
        ~predictions.is_pair,
        predictions.time.copy(),
        score.copy(),
        weight,
        ages[-1][0],
    ]
    return [*columns, *(each[1] for each in ages), *(predictions.field(name).copy() for name in settings.segments)]
