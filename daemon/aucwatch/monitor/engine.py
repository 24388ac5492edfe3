"""Apply commands in order. Live traffic, recovery and `replay` all come through `Engine.apply`.

The join runs at once, in the caller's thread. Its rows reach the streams and signals in steps; see `steps`.
"""

import math
from collections import Counter
from collections.abc import Collection, MutableMapping
from functools import partial

import numpy as np

from aucsketch.arrays import Floats, Ints
from aucwatch.clock import Clock
from aucwatch.config.model import MINUTE, Labels, Settings
from aucwatch.events import Batch, outcomes
from aucwatch.history.arrivals import Arrivals
from aucwatch.history.erase import erase
from aucwatch.history.health import NOTHING_JOINS, JoinFailure, JoinHealth
from aucwatch.history.index import keys_of
from aucwatch.history.ledger import Ledger
from aucwatch.history.pages import ReadPages
from aucwatch.history.rules import Join
from aucwatch.history.statuses import (
    DUPLICATE,
    NEW_SCORE,
    NO_ROOM_FOR_VERSION,
    REFUSALS,
    RESCORED,
    SAMPLED_OUT,
    STATUSES,
    UNSCORED,
    add_counts,
    warnings_of,
)
from aucwatch.history.sweep import Sweep
from aucwatch.history.updates import rows_of
from aucwatch.monitor.catalog import Catalog
from aucwatch.monitor.cohorts import CUT_SHORT, RESHAPED, Cohorts
from aucwatch.monitor.commands import ClearSignals, Command, Configure, Forget, Ingest, SetReference, TakeOver, Tick
from aucwatch.monitor.joined import NO_OUTCOME, NO_ROWS, JoinedRows, groups
from aucwatch.monitor.notices import Notices
from aucwatch.monitor.routing import route
from aucwatch.monitor.signals import Signals
from aucwatch.monitor.signals.handover import take_over
from aucwatch.monitor.signals.references.features import NO_BINS
from aucwatch.monitor.steps import StepBuffer
from aucwatch.monitor.stream import StreamKey
from aucwatch.monitor.totals import Totals
from aucwatch.monitor.warnings import version_warnings
from aucwatch.priority import giving_way


class Engine:
    def __init__(
        self, settings: Settings, read_pages: ReadPages, saved: MutableMapping[str, bytes] | None = None
    ) -> None:
        self.catalog = Catalog(settings)
        self.ledger = Ledger(read_pages)
        self.cohorts = Cohorts(saved or {})
        self.signals = Signals(self.catalog, self.cohorts, saved or {})
        self.join_health = JoinHealth()
        self.notices = Notices()
        self.watermark = math.inf
        self.overdue = False
        """The last tick left waits that were due to the next."""
        self.totals = Totals()
        self.now = -math.inf
        self.id_seconds = 0.0
        """Grows by an id's wait for each id held, so its rate is the number of ids that will be held."""
        self.steps = StepBuffer(self._step)
        self.lock, self.caught_up = self.steps.lock, self.steps.caught_up

    @property
    def settings(self) -> Settings:
        return self.catalog.settings

    def apply(self, command: Command) -> Ints:
        """Returns the status of each event (see `join.statuses`). The result depends on the commands alone."""
        match command:
            case Ingest():
                return self._ingest(command)
            case Tick():
                self._end_waits(command.clock, portion=command.portion)
                self._move_clock(command.clock)
                if command.look:
                    looked = self.steps.then(partial(self._look, self.reached))
                    if command.clock.replaying:
                        looked.result()
            case ClearSignals():
                with self.caught_up():
                    self.signals.clear(command.model, command.now)
            case Configure():
                self._configure(command)
                self._move_clock(Clock(command.now, watermark=self.watermark))
            case Forget():
                self._forget(command)
            case SetReference():
                with self.caught_up():
                    self.signals.set_reference(command.model, command.pairs, command.now)
            case TakeOver():
                if command.rebuilt:
                    self._end_waits(command.clock, without_grace=set(command.rebuilt))
                    self._move_clock(command.clock)
                with self.caught_up():
                    take_over(self.signals, command.references, command.rebuilt)
        return np.empty(0, np.int64)

    def catch_up(self) -> None:
        with self.caught_up():
            pass

    def has_work(self, clock: Clock) -> bool:
        """Whether a tick could change anything but the contents of time windows."""
        return min(clock.now, clock.watermark) >= self.ledger.next_look or (
            self._is_new_minute(clock.now) and bool(self.catalog.versions)
        )

    def _ingest(self, command: Ingest) -> Ints:
        clock, batch, statuses = command.clock, command.batch, np.empty(0, np.int64)
        for model, bins in command.bins.items():
            with self.caught_up():
                self.signals.features.own.put((model,), bins)
                self.signals.detectors.reset_stale(model)
            for name in bins.never_seen:
                self.notices.add(f"model {model!r}: none of its first predictions has the feature {name!r}. {NO_BINS}")
        if len(batch):
            arrival = np.full(len(batch), max(clock.now, self.now))
            if clock.replaying:
                arrival = np.fmax.accumulate(np.fmax(batch.time, self.now))
            statuses, arrived = self._join(command, arrival)
            # In a replay, time passes within a batch. Live, only ticks end waits, since each look has a fixed cost.
            self._buffer(self._end_waits(clock, arrived) if clock.replaying else arrived)
        self.totals.duplicates += command.repeated
        for reason, count in command.rejected.items():
            self.totals.reject(reason, count)
        self._move_clock(clock)
        return statuses

    def _end_waits(
        self,
        clock: Clock,
        arrived: JoinedRows = NO_ROWS,
        without_grace: Collection[str] = (),
        portion: int | None = None,
    ) -> JoinedRows:
        """Buffer the waits that are due, in order with the rows that have `arrived`. Returns the later rows."""
        sweep = Sweep(self.ledger, self.catalog, clock, without_grace)
        for ended in sweep.parts(portion or math.inf):
            cut = int(arrived.moment.searchsorted(ended.moment[-1], "right"))
            ended, arrived = _merged((arrived[:cut], arrived.moment[:cut]), (ended, ended.moment)), arrived[cut:]
            # Time windows may already have moved past the instant when these were due.
            ended.moment = np.maximum(ended.moment, self.now if clock.replaying else max(clock.now, self.now))
            self._buffer(ended)
        self.totals.unmatched_labels += sweep.unmatched_labels
        self.overdue = sweep.unfinished
        return arrived

    def _move_clock(self, clock: Clock) -> None:
        if (excess := self.ledger.held - (limit := self.settings.limits.ids)) > 0:
            self.totals.forgotten_ids += self.ledger.forget_oldest(excess + limit // 100)
        now, self.watermark = max(clock.now, self.now), clock.watermark
        self.steps.tick(now, len(self.catalog.streams))
        if self._is_new_minute(now):
            must_wait = self._may_retire_a_version(now)  # The join reads the versions.
            retired = self.steps.then(lambda: self.signals.drop(self.catalog.retire(now), idle=True))
            if must_wait:
                retired.result()
        self.now = now

    def _may_retire_a_version(self, now: float) -> bool:
        """The streams may lag, which only makes a version look idle for longer."""
        versions, streams = self.catalog.versions.values(), self.catalog.streams
        siblings = Counter(version.model for version in versions)
        wholes = [streams[StreamKey(each.model, each.name, "")] for each in versions if siblings[each.model] > 1]
        return any(whole.state.last_active + whole.settings.retire_after <= now for whole in wholes)

    def _look(self, reached: float) -> None:
        versions = self.catalog.versions.values()
        for version in versions:
            for text in version_warnings(version, self.catalog.streams[StreamKey(version.model, version.name, "")]):
                self.notices.log_once(f"model {version.model!r}, version {version.name!r}: {text}")
        if self.join_failures():
            self.notices.log_once(NOTHING_JOINS)
        maturing = sum(
            each.pending for each in versions if self.settings.of(each.model).labels.release == "on_maturity"
        )
        # Each waiting prediction is in the cohort of its whole stream, and in one for each segment field or class.
        copies = max(len(model.classes or ()) or 1 + len(model.segments) for model in self.settings.every_model)
        for model in sorted(self.cohorts.close_old(self.settings, reached, maturing * copies)):
            self.notices.add(f"model {model!r}: {CUT_SHORT}")
        if reached > -math.inf:
            self.signals.look(reached)

    @property
    def reached(self) -> float:
        """The time up to which all labels are in."""
        return min(self.now, self.watermark)

    def join_failures(self) -> list[JoinFailure]:
        pending = Counter[str]()
        for version in self.catalog.versions.values():
            pending[version.model] += version.pending
        return self.join_health.failures(pending)

    def _is_new_minute(self, now: float) -> bool:
        return now > self.now and now // MINUTE != self.now // MINUTE

    def _join(self, command: Ingest, arrival: Floats) -> tuple[Ints, JoinedRows]:
        batch, clock = command.batch, command.clock
        scored = ~np.isnan(batch.score)
        version, outcome = self._identify(
            batch, np.flatnonzero(scored if batch.unscored is None else scored & ~batch.unscored)
        )
        statuses = np.where(scored & (version == 0), NO_ROOM_FOR_VERSION, NEW_SCORE)
        if batch.unscored is not None:
            statuses[batch.unscored] = UNSCORED
        time = batch.time if clock.replaying else np.where(np.isnan(batch.time), arrival, batch.time)
        joined = JoinedRows.of_scores(batch, version, outcome, time, arrival)
        joined.features = command.features

        join = Join(self.ledger, self.catalog, clock)
        if batch.id:
            usable = statuses == NEW_SCORE
            rows = np.flatnonzero(usable if all(batch.id) else usable & np.array(batch.id, object).astype(np.bool_))
            with_ids = batch if len(rows) == len(batch) else batch[rows]
            joined.key[rows] = keys_of(with_ids.id or ())
            arrivals = Arrivals(with_ids, joined if with_ids is batch else joined[rows], clock, self.settings)
            statuses[rows] = join.apply(arrivals, rows)
            self.id_seconds += join.id_seconds
            self.join_health.note(batch, statuses, joined.ends, join)
        self._count(statuses, scored, joined)

        new = np.flatnonzero(statuses == NEW_SCORE)
        parts = [(joined if len(new) == len(joined) else joined[new], new), *join.met]
        if join.updates:
            rows = np.array(join.update_rows)
            parts.append((rows_of(join.updates, joined.key[rows], arrival[rows]), rows))
        return statuses, _merged(*parts)

    def _identify(self, batch: Batch, scored: Ints) -> tuple[Ints, Ints]:
        """For each row with a score, its version's serial number (0 if there is no room) and its label's outcome."""
        version, outcome = np.zeros(len(batch), np.int64), np.full(len(batch), NO_OUTCOME)
        if len(held := self.catalog.versions.values()) >= self.settings.limits.versions:
            # A sender that puts ids in the wrong field makes a group of each event.
            plausible = batch.model.among({v.model for v in held}) & batch.version.among({v.name for v in held})
            scored = scored[plausible[scored]]
        names = len(batch.version.values)
        found = groups(batch.model.codes[scored].astype(np.int64) * names + batch.version.codes[scored])
        for code, at in sorted(found, key=lambda group: group[1][0]):
            model, name = batch.model.values[code // names] or "", batch.version.values[code % names] or ""
            has_room = len(self.catalog.versions) < self.settings.limits.versions
            if not (known := self.catalog.version(model, name)) and has_room:
                with self.caught_up():
                    known = self.catalog.admit_version(model, name)
            if known:
                rows, meanings = scored[at], outcomes(self.settings.of(model))
                version[rows], outcome[rows] = known.serial, batch.label[rows].numbered(meanings, NO_OUTCOME)
        return version, outcome

    def _count(self, statuses: Ints, scored: np.ndarray, joined: JoinedRows) -> None:
        totals, counts = self.totals, np.bincount(statuses, minlength=STATUSES).tolist()
        accepted = statuses < DUPLICATE
        scores, pairs = int(np.count_nonzero(accepted & scored)), int(np.count_nonzero(accepted & joined.ends))
        totals.pairs += pairs
        totals.predictions += scores - pairs
        totals.labels += sum(counts[:DUPLICATE]) - scores
        add_counts(totals, counts)
        totals.rescored += counts[RESCORED]
        for warning in warnings_of(counts):
            self.notices.add(warning)
        totals.sampled_out += counts[SAMPLED_OUT]
        for status, (reason, _) in REFUSALS.items():
            totals.reject(reason.value, counts[status])

    def _buffer(self, joined: JoinedRows) -> None:
        self.steps.add(joined, len(self.catalog.streams))

    def _step(self, joined: JoinedRows, now: float) -> None:
        for rows, corrects in joined.runs():
            routed = route(rows, self.catalog, self.cohorts, corrects)
            self.totals.unsegmented += routed.unsegmented
            self.signals.observe(routed.updates)
        for stream in giving_way([each for each in self.catalog.streams.values() if each.due <= now]):
            stream.advance(now)

    def _configure(self, command: Configure) -> None:
        old, new = self.settings, command.settings
        changed = [(old.defaults, new.defaults), *((old.of(m), new.of(m)) for m in old.models | new.models)]
        if any(_waits(a.labels) != _waits(b.labels) for a, b in changed):
            longer = max(0.0, *(b.labels.wait - a.labels.wait for a, b in changed))
            self.ledger.change_waits(longer, max(b.labels.correct_for for _, b in changed))
        with self.caught_up():
            dropped = self.catalog.configure(new, max(command.now, self.now))
            for model in sorted(self.cohorts.configure(old, self.catalog, self.reached)):
                self.notices.log_once(f"model {model!r}: {RESHAPED}")
            self.signals.drop(dropped)
            self.signals.configure(dict(command.reference_files))

    def _forget(self, command: Forget) -> None:
        with self.caught_up():
            serials = {
                version.serial
                for version in self.catalog.versions.values()
                if version.model in command.models and command.version in (None, version.name)
            }
            dropped = self.catalog.drop_versions(lambda version: version.serial in serials)
            self.cohorts.drop(lambda key: key[0] in command.models and command.version in (None, key[2]))
            self.signals.drop(dropped, command.models if command.version is None else ())
        erase(self.ledger, serials, set(command.models), command.version)


def _waits(labels: Labels) -> tuple[float, float, float]:
    return labels.wait, labels.grace, labels.correct_for


def _merged(*parts: tuple[JoinedRows, Floats | Ints]) -> JoinedRows:
    """Parts that are each in order of their ranks, as one. At equal rank, the earlier part goes first."""
    rows, ranks = zip(*[part for part in parts if len(part[0])] or parts[:1], strict=True)
    return JoinedRows.concat(rows)[np.argsort(np.concatenate(ranks), kind="stable")] if len(rows) > 1 else rows[0]
