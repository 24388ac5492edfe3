"""One model's place in its history, and what the rows beyond it mean under its label policy."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Flags, Floats, Ints, either
from aucwatch.clock import Clock
from aucwatch.config.model import Labels, ModelSettings
from aucwatch.events import IGNORED, NO_OUTCOME
from aucwatch.history.feed import SETTLES_AFTER
from aucwatch.history.snapshot import FIELD, Predictions, Snapshot, Standing, field_hashes, texts_of
from aucwatch.history.table import BLOCK, Rows, has
from aucwatch.monitor.joined import ABSENT, LABELLED, PENDING, TAKEN_OUT, UNLABELLED, JoinedRows, States
from aucwatch.monitor.waits import Cursor, Schedule, slices

_MOST_ASTRAY = 10_000
_MOST_AT_ONCE = 250_000


class Arrived(NamedTuple):
    """A model's history after one commit, and the clock at that commit."""

    snapshot: Snapshot
    now: float


class Follower(Struct, dict=True):
    labels: Labels
    """The policy that the model's figures were worked out under."""
    seen: tuple[int, int] = (0, 0)
    """The ends of its predictions and its labels, as far as they have been followed."""
    cursor: Cursor = Cursor()
    last_scored: float = -math.inf
    last_released: float = -math.inf
    astray: int = 0
    """Rows that came out of order or changed the past, since the figures were last worked out from the start."""
    late: bool = False
    """Some label has come past a stated wait."""
    backfill: tuple[int, float] = (0, -math.inf)
    """Where the predictions ended when a label last came for one that was overdue on arrival; and when that was."""
    stale: bool = False
    """A recompute is due."""
    paused: bool = False
    """Until it is done, nothing is followed."""
    reset_at: float | None = None
    cleared_at: float | None = None
    """Among the events' own times, where the operator last set or reset the reference, and cleared the signals."""
    taken_over_at: float | None = None
    """Likewise, where it came from another daemon. That clears the signals too, but `early` keeps its evidence."""
    adopted: bool = False
    """Its references came from another daemon or a deleted version, so its own rows cannot give them again."""
    came_back: set[tuple[str, str, float]] = set()
    """The version, segment and last activity of each retired stream that a recompute has brought back, cleared."""

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule()

    def pause(self) -> None:
        self.stale = self.paused = True

    def frontier(self, snapshot: Snapshot, now: float) -> float:
        """How far the events' own times have got."""
        tables = snapshot.predictions, snapshot.labels.table
        latest = (float(table.zones()[:, 1].max(initial=-math.inf)) for table in tables)
        return min(now, max(self.last_released, *latest))

    def follow(self, commits: Sequence[Arrived], settings: ModelSettings) -> Iterator[JoinedRows]:
        """The rows that have been added, in the order in which they came. It stops if it finds cause to pause."""
        (snapshot, now), clocks = commits[-1], np.array([each.now for each in commits])
        ends, label_ends = np.array([(each.predictions.end, each.labels.table.end) for each, _ in commits]).T
        while not self.paused:
            numbers, rows = next(snapshot.predictions.scan(self.seen[0]), _NONE)
            label_numbers, label_rows = next(snapshot.labels.table.scan(self.seen[1]), _NONE)
            after, end = np.empty(0, np.int64), numbers.item(-1) + 1 if len(numbers) else snapshot.predictions.end
            if len(label_numbers):
                after = ends_at(snapshot, label_rows)
                # Take as much of each table as is sure to come before the rest of the other.
                count = int(np.maximum.accumulate(after).searchsorted(end, "right"))
                if end < snapshot.predictions.end and count < len(after):
                    label_numbers, label_rows, after = label_numbers[:count], label_rows[:count], after[:count]
                elif label_numbers[-1] + 1 < snapshot.labels.table.end:
                    count = int(numbers.searchsorted(after.max()))
                    numbers, rows = numbers[:count], rows[:count]
            if not len(numbers) + len(label_numbers):
                return
            moments = _moments(numbers, ends, clocks)
            parts = [self._begun(snapshot.read(numbers, rows), settings, moments)] if len(numbers) else []
            if len(label_numbers):
                moments = _moments(label_numbers, label_ends, clocks)
                met, kept = self._met(snapshot, label_numbers, label_rows, settings, moments)
                parts, after = [*parts, met], after[kept]
            joined = JoinedRows.concat(parts)
            if len(parts) > 1:
                joined = joined[np.append(2 * numbers + 1, 2 * after).argsort(kind="stable")]
            self._note_order(joined, len(snapshot), now)
            if not self.paused:
                self.seen = max(self.seen[0], _end_of(numbers)), max(self.seen[1], _end_of(label_numbers))
                yield joined

    def _begun(self, predictions: Predictions, settings: ModelSettings, moments: Floats) -> JoinedRows:
        labels = Standing.of(predictions, np.full(len(predictions), -1))
        joined = view(predictions, labels, ABSENT, labels.given, settings, moments)
        if len(waiting := np.flatnonzero(~labels.given)):
            ends, graces = predictions.time[waiting] + self.labels.wait, moments[waiting] + self.labels.grace
            self.schedule.expect(predictions.numbers[waiting], ends, graces)
        return joined

    def _met(
        self, snapshot: Snapshot, numbers: Ints, rows: Rows, settings: ModelSettings, moments: Floats
    ) -> tuple[JoinedRows, Ints]:
        """With the places of the labels that count."""
        rules, targets = self.labels, snapshot.labels.targets(rows, snapshot.predictions)
        kept = np.flatnonzero(targets >= 0)
        predictions = snapshot.read(targets.take(kept))
        new = Standing.of(predictions, numbers.take(kept), rows.take(kept))
        if (late := new.is_late(rules.cutoff)).any():
            self.late, at = True, np.flatnonzero(~late)
            again = np.flatnonzero(late & (new.previous >= 0))  # Its time may show that a label which counted was late.
            counted = predictions[again].labels(rules.cutoff, latest=new.previous[again])
            self.stale |= bool((counted.outcome == new.outcome[again]).any())
            kept, predictions, new = kept[at], predictions[at], new[at]
        ends, at_once = predictions.time + rules.wait, predictions.is_pair | (rules.release == "on_label")
        ended = self.cursor.has_ended(predictions.numbers, ends)
        if len(overdue := kept[ends < predictions.arrival]):
            self.backfill = snapshot.predictions.end, moments.item(overdue[-1])
        old = predictions.labels(rules.cutoff, latest=new.previous)
        before, was = ending(old, had_ended := ended | (at_once & old.given), rules)
        joined = view(predictions, new, before, ended | (at_once & new.given), settings, moments.take(kept))
        joined.delay = np.where(old.given | ~new.given, np.nan, delays(new))
        if (in_place := had_ended & ((was >= 0) | ~at_once)).any() or old.given.any():
            joined.was, joined.in_place = was, in_place
            moved = at_once & old.given & (old.pair_time != new.pair_time)
            self.astray += int(np.count_nonzero(in_place & (was != joined.outcome) | moved))
            self.schedule.expect(predictions.numbers[~new.given & ~ended], ends[~new.given & ~ended])
        return joined, kept

    def _note_order(self, joined: JoinedRows, held: int, now: float) -> None:
        """Live traffic is a little out of order, and stays so. A backfill has to be put in its place."""
        old, begins = now - self.labels.grace, joined.before == ABSENT
        released = joined.outcome >= 0 if joined.in_place is None else (joined.outcome >= 0) & ~joined.in_place
        astray = np.zeros(len(joined), np.bool_)
        for rows, times, name in (begins, joined.predicted, "last_scored"), (released, joined.time, "last_released"):
            if rows.any():
                own, latest = times if rows.all() else np.where(rows, times, np.nan), getattr(self, name)
                if np.fmin.reduce(own) < old:
                    astray |= own < np.minimum(old, np.fmax.accumulate(np.fmax(own, latest)))
                setattr(self, name, max(latest, min(now, float(np.fmax.reduce(own, initial=-math.inf)))))
        if joined.delay is not None:  # Labels that were uploaded after all the scores of a long span.
            came = joined.predicted + joined.delay
            astray |= came + self.labels.wait < min(self.last_scored, old)
        self.astray += (count := int(np.count_nonzero(astray)))
        self.stale |= self.astray > 0 and self.astray >= min(held / 100, _MOST_ASTRAY)
        self.paused = count > 0 and self.astray >= held / 10

    def find_backfill(self, snapshot: Snapshot, labelled_at: float) -> None:
        """The latest labels may have come during a pause, or under a longer wait. The last came at `labelled_at`."""
        table = snapshot.labels.table
        for _, rows in table.scan(max(table.first, table.end - BLOCK)):
            at = np.flatnonzero((targets := snapshot.labels.targets(rows, snapshot.predictions)) >= 0)
            predictions = snapshot.read(targets.take(at))
            if len(at := at[predictions.time + self.labels.wait < predictions.arrival]):
                self.backfill = max(self.backfill, (int(ends_at(snapshot, rows)[at].max()), labelled_at))

    def allowed(self, snapshot: Snapshot, clock: Clock) -> Cursor:
        """How far waits may have ended by now."""
        rules, (rows, labelled_at) = self.labels, self.backfill
        rows *= self._has_settled(clock)
        if not rules.waits_end:
            return Cursor()
        until = snapshot.labelled_until(rules, clock.now, whole=True)
        if clock.read >= clock.started + rules.grace:
            return self.cursor.moved(snapshot.predictions, min(clock.reached, until), clock.read - rules.grace, rows)
        if rows:  # What has fallen due since the start, or while the daemon was down, still has its grace.
            reached = min(clock.started, labelled_at, clock.reached, until)
            return Cursor(max(self.cursor.reached, reached), max(self.cursor.rows, rows))
        return self.cursor

    def _has_settled(self, clock: Clock) -> bool:
        """Time for which the daemon was down does not show that a backfill is whole."""
        return clock.read >= max(self.backfill[1], clock.started) + SETTLES_AFTER

    def has_work(self, snapshot: Snapshot, clock: Clock) -> bool:
        settles = self.backfill[0] > 0 and self._has_settled(clock)
        is_due = self.schedule.is_due(*self._by(snapshot, clock)) and clock.read >= clock.started + self.labels.grace
        return not self.paused and self.labels.waits_end and (settles or is_due)

    def _by(self, snapshot: Snapshot, clock: Clock) -> tuple[float, float]:
        now, until = max(clock.read, clock.reached), snapshot.labelled_until(self.labels, clock.now, whole=True)
        return max(min(now, until), self.cursor.reached), max(now, self.cursor.reached)

    def end_waits(self, snapshot: Snapshot, settings: ModelSettings, clock: Clock) -> Iterator[JoinedRows]:
        """Those that are due, earliest first. If they are a large part of the history, a recompute takes them."""
        if not self.has_work(snapshot, clock):
            return
        rules, table, new = self.labels, snapshot.predictions, self.allowed(snapshot, clock)
        if settles := self.backfill[0] > 0 and self._has_settled(clock):
            self.schedule.expect_all(table, self.cursor, rules.wait)
            self.backfill = self.backfill if new.rows < self.backfill[0] else (0, -math.inf)
        ending_rows = self.schedule.ending(table, self.cursor, new, rules.wait, rules.grace, self._by(snapshot, clock))
        if len(ending_rows) or settles:
            # Otherwise the cursor stays, so that it is the same whether or not a tick that did nothing is recovered.
            self.cursor = new
        if len(ending_rows) > max(_MOST_AT_ONCE, len(snapshot) / 20):
            self.pause()
        for numbers in slices(ending_rows):
            if not self.paused and len(joined := self._ended(snapshot.read(numbers), settings, clock.now)):
                self._note_order(joined, len(snapshot), clock.now)
                if not self.paused:
                    yield joined
        if self.paused and rules.release == "on_maturity":  # Their pairs have not been followed.
            self.seen = int(ending_rows.min()), self.seen[1]

    def is_behind(self, snapshot: Snapshot, rules: Labels) -> bool:
        """Whether a pause has kept it from a row of the oldest part, a label for one, or the end of a wait there."""
        if not self.paused:
            return False
        part, labels = snapshot.predictions.parts[0], snapshot.labels
        matures = rules.release == "on_maturity" and rules.wait_is_known and part.record.waiting is not None
        has_ended = (
            part.end <= self.cursor.rows and (part.record.waiting or 0) + self.labels.wait <= self.cursor.reached
        )
        if self.seen[0] < part.end or (matures and not has_ended):
            return True
        targets = (labels.targets(rows, snapshot.predictions) for _, rows in labels.table.scan(self.seen[1]))
        return any(((each >= 0) & (each < part.end)).any() for each in targets)

    def abandon(self, snapshot: Snapshot, settings: ModelSettings, now: float) -> Iterator[JoinedRows]:
        """The oldest part is about to be evicted. A wait that is unknown, or whose labels are not in, gives no pair."""
        part = snapshot.predictions.parts[0]
        until = snapshot.labelled_until(self.labels, now) if self.labels.wait_is_known else -math.inf
        for numbers in slices(np.arange(part.first, part.end)) if part.record.waiting is not None else ():
            predictions = snapshot.read(numbers)
            waiting = ~self.cursor.has_ended(numbers, predictions.time + self.labels.wait)
            if not self.paused and len(joined := self._ended(predictions[np.flatnonzero(waiting)], settings, now)):
                joined.outcome[joined.predicted + self.labels.wait > until] = NO_OUTCOME
                yield joined

    def _ended(self, predictions: Predictions, settings: ModelSettings, now: float) -> JoinedRows:
        labels = predictions.labels(self.labels.cutoff)
        released = labels.given & (predictions.is_pair | (self.labels.release == "on_label"))
        at = np.flatnonzero(~released & (predictions.version != 0))
        return view(predictions[at], labels[at], PENDING, np.ones(len(at), np.bool_), settings, now)


_NONE: tuple[Ints, Any] = np.empty(0, np.int64), np.empty(0)


def _moments(numbers: Ints, ends: Ints, clocks: Floats) -> Floats:
    """For each of some rows, the clock at the commit that added it."""
    counts = numbers.searchsorted(ends)
    counts[1:] -= counts[:-1]
    return clocks.repeat(counts)


def _end_of(numbers: Ints) -> int:
    return numbers.item(-1) + 1 if len(numbers) else 0


def ends_at(snapshot: Snapshot, labels: Rows) -> Ints:
    """Where the predictions ended when each of these labels came."""
    first = snapshot.predictions.first
    after: Ints = first + (labels["after"] - np.uint32(first % 2**32)).astype(np.int64)
    return np.where(after <= snapshot.predictions.end, after, first)


def delays(labels: Standing) -> Floats:
    return np.where(np.isnan(labels.known - labels.start), np.inf, labels.delay)


def ending(labels: Standing, ended: Flags, rules: Labels) -> tuple[States, Ints]:
    """Each prediction's state, and the class of the pair that it gives."""
    missing = 0 if rules.missing == "negative" else NO_OUTCOME
    state = either(labels.outcome >= 0, LABELLED, either(labels.outcome == IGNORED, TAKEN_OUT, UNLABELLED))
    outcome = either(labels.given, labels.outcome, missing)
    return either(ended, state, PENDING).astype(np.int8), either(ended, outcome, NO_OUTCOME)


def view(
    predictions: Predictions,
    labels: Standing,
    before: States | int,
    ended: Flags,
    settings: ModelSettings,
    moment: Floats | float,
) -> JoinedRows:
    """Predictions with these labels, under the model's policy."""
    rules, count, predicted = settings.labels, len(predictions), np.ascontiguousarray(predictions.time)
    after, outcome = ending(labels, ended, rules)
    time = labels.pair_time if rules.release == "on_label" else predicted + rules.wait
    return JoinedRows(
        version=predictions.version.astype(np.int64),
        before=np.full(count, before, np.int8),
        after=after,
        outcome=outcome,
        score=np.ascontiguousarray(predictions.score),
        time=np.where(predictions.is_pair, predicted, time),
        predicted=predicted,
        moment=np.full(count, moment),
        weight=predictions.weight(labels),
        key=np.ascontiguousarray(predictions.key),
        segments={
            name: texts_of(predictions.field(name)) for name in settings.segments if has(predictions.rows, FIELD + name)
        },
        class_scores=predictions.class_scores,
        features=predictions.features,
        group=field_hashes(predictions.field(settings.group)) if settings.group else None,
    )
