"""How far the engine has got, and the count of what has become of every event."""

import math

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from aucsketch.arrays import Ints, groups
from aucwatch.clock import Clock
from aucwatch.events import Texts
from aucwatch.history import rules
from aucwatch.history.arrivals import Arrivals
from aucwatch.history.health import JoinHealth
from aucwatch.history.history import STRAYS, History
from aucwatch.history.labels import Labelling
from aucwatch.history.snapshot import Snapshot, texts_of
from aucwatch.monitor.follower import Follower
from aucwatch.monitor.notices import Notices
from aucwatch.monitor.policy import Policy
from aucwatch.monitor.waits import Cursor, Schedule


class Totals(Struct):
    """What has become of every event since the state was created."""

    pairs: int = 0
    predictions: int = 0
    labels: int = 0
    duplicates: int = 0
    rejected: dict[str, int] = {}
    sampled_out: int = 0
    """Accepted, but left out by `labels.sample`."""
    unmatched_labels: int = 0
    unsegmented: int = 0
    forgotten_ids: int = 0
    """Evicted to stay within `limits.ids` or `limits.history_bytes`."""
    corrected: int = 0
    conflicting: int = 0
    late: int = 0
    unscored: int = 0
    rescored: int = 0
    """Duplicates whose score differs from the first."""

    @property
    def accepted(self) -> int:
        return self.pairs + self.predictions + self.labels

    def reject(self, reason: str, count: int) -> None:
        if count:
            self.rejected[reason] = self.rejected.get(reason, 0) + count


class Progress(Struct):
    """The engine's own part of a checkpoint."""

    now: float = -math.inf
    totals: Totals = field(default_factory=Totals)
    followers: dict[str, Follower] = {}
    policies: dict[str, Policy] = {}
    strays: Cursor = Cursor()
    pending_labels: int = 0
    jump: tuple[float, float] | None = None
    """From and to, if the clock has lately jumped ahead."""


class Tally:
    """Keeps the totals. A stray counts as pending until it is claimed or its wait ends."""

    def __init__(self, history: History, progress: Progress, notices: Notices) -> None:
        self._history, self._progress, self._notices = history, progress, notices
        self.join_health = JoinHealth()
        self.id_seconds = 0.0
        """Grows by an id's wait for each id held, so its rate is the number of ids that must be held."""
        self._schedule = Schedule()
        self._schedule.expect_all(history.snapshot(STRAYS).predictions, progress.strays, 0.0)

    def has_work(self, clock: Clock) -> bool:
        return self._schedule.is_due(clock.read, clock.read)

    def count(self, arrivals: Arrivals, labels: Labelling) -> None:
        batch, statuses, scored = arrivals.batch, arrivals.statuses, ~np.isnan(arrivals.batch.score)
        totals, counts = self._progress.totals, np.bincount(statuses, minlength=rules.STATUSES).tolist()
        accepted = (statuses < rules.DUPLICATE) & scored
        scores, pairs = int(np.count_nonzero(accepted)), int(np.count_nonzero(accepted & ~batch.label.among({None})))
        totals.pairs += pairs
        totals.predictions += scores - pairs
        totals.labels += sum(counts[: rules.DUPLICATE]) - scores
        rules.add_counts(totals, counts)
        totals.rescored += counts[rules.RESCORED]
        totals.sampled_out += counts[rules.SAMPLED_OUT]
        for warning in rules.warnings_of(counts):
            self._notices.add(warning)
        for status, (reason, _) in rules.REFUSALS.items():
            totals.reject(reason.value, counts[status])
        if batch.id is None:
            return
        for code, at in groups(batch.model.codes[(statuses == rules.NEW_SCORE) & (arrivals.keys != 0)]):
            own = self._history.settings.of(batch.model.values[code] or "").labels
            self.id_seconds += len(at) * own.wait * own.wait_is_known
        strays, claimed = self._history.snapshot(STRAYS), Texts.of([])
        if len(labels.claimed):
            rows = strays.read(labels.claimed)
            self._progress.pending_labels -= int(
                np.count_nonzero(~self._progress.strays.has_ended(rows.numbers, rows.time))
            )
            claimed = texts_of(rows.rows["model"])
        if len(labels.strays):
            self._progress.pending_labels += len(labels.unmatched)
            self._schedule.expect(labels.strays, strays.read(labels.strays).time)
        self.join_health.note(batch, statuses, labels.unmatched, claimed)

    def end_strays(self, clock: Clock) -> None:
        """Count the labels that have waited in vain. They stay in the history."""
        grace, old = max(each.labels.grace for each in self._history.settings.every_policy), self._progress.strays
        if not self.has_work(clock) or clock.read < clock.started + grace:
            return
        strays = self._history.snapshot(STRAYS)
        new = old.moved(strays.predictions, clock.reached, clock.read - grace)
        by = max(clock.read, new.reached)
        if len(ended := self._schedule.ending(strays.predictions, old, new, 0.0, grace, (by, by))):
            count, self._progress.strays = int(np.count_nonzero(_still_wait(strays, ended))), new
            self._progress.totals.unmatched_labels += count
            self._progress.pending_labels -= count

    def recount_strays(self) -> int:
        """After some have been evicted or erased. Returns how many fewer wait."""
        before = self._progress.pending_labels
        strays, cursor = self._history.snapshot(STRAYS), self._progress.strays
        waiting = (
            _still_wait(strays, some[~cursor.has_ended(some, rows["time"])]) for some, rows in strays.predictions.scan()
        )
        self._progress.pending_labels = sum(map(int, map(np.count_nonzero, waiting)))
        return before - self._progress.pending_labels

    def set_back(self, now: float) -> None:
        """The strays whose waits ended while the clock was ahead wait again."""
        progress = self._progress
        progress.strays = replace(progress.strays, reached=min(progress.strays.reached, now))
        self._schedule.expect_all(self._history.snapshot(STRAYS).predictions, progress.strays, 0.0)
        progress.totals.unmatched_labels += self.recount_strays()


def _still_wait(strays: Snapshot, numbers: Ints) -> np.ndarray:
    if not len(numbers):
        return numbers
    flags = strays.predictions.take(numbers)["flags"]
    return np.asarray((flags & rules.WAITS != 0) & (strays.labels.latest(numbers, strays.predictions) < 0))
