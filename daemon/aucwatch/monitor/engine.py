"""Apply commands in order. Live traffic, recovery and `replay` all come through `Engine.apply`.

The history changes at once, in the caller's thread, and depends on the commands alone. Its new rows are followed many
commits at a time, and reach the monitor in `steps`. A recompute only puts a better reading of the same history in the
monitor's place.
"""

import logging
import math
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, MutableMapping
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from weakref import WeakValueDictionary

import numpy as np
from msgspec.structs import replace

from aucsketch.arrays import Ints, groups
from aucwatch.clock import Clock
from aucwatch.config.model import DAY, HOUR, MINUTE, Settings
from aucwatch.events import Batch
from aucwatch.history import rules
from aucwatch.history.arrivals import Arrivals
from aucwatch.history.health import NOTHING_JOINS, JoinFailure
from aucwatch.history.history import STRAYS, History
from aucwatch.history.join import Join
from aucwatch.history.snapshot import Snapshot
from aucwatch.monitor.commands import (
    Choose,
    ClearSignals,
    Command,
    Configure,
    Forget,
    Ingest,
    Resize,
    SetBack,
    SetReference,
    Shelve,
    TakeOver,
    Tick,
)
from aucwatch.monitor.follower import Arrived, Follower
from aucwatch.monitor.joined import JoinedRows
from aucwatch.monitor.monitor import Monitor
from aucwatch.monitor.notices import Notices
from aucwatch.monitor.policy import explained
from aucwatch.monitor.progress import Progress, Tally
from aucwatch.monitor.recompute import RELEARNED, Evictions, Recompute
from aucwatch.monitor.reloads import cohort_shape, reinterpreting_key, shape
from aucwatch.monitor.signals.handover import take_over
from aucwatch.monitor.signals.references.features import NO_BINS
from aucwatch.monitor.steps import StepBuffer
from aucwatch.monitor.stream import StreamKey
from aucwatch.monitor.waits import Cursor
from aucwatch.monitor.warnings import version_warnings

log = logging.getLogger(__name__)

_COHORT_ROWS_A_SECOND, _MOST_COHORT_ROWS = 50_000, 3_000_000
"""What looks may spend on the figures of cohorts, which is a few percent of a processor."""
_UNFOLLOWED_ROWS, _UNFOLLOWED_PER_MODEL = 25_000, 1_000


class Engine:
    def __init__(
        self, history: History, progress: Progress | None = None, saved: MutableMapping[str, bytes] | None = None
    ) -> None:
        self.history, self.progress = history, progress or Progress()
        self.totals, self.followers = self.progress.totals, self.progress.followers
        self.monitor = Monitor(history.settings, saved=saved)
        self.catalog, self.cohorts, self.signals = self.monitor.catalog, self.monitor.cohorts, self.monitor.signals
        self.notices = Notices()
        self.tally = Tally(history, self.progress, self.notices)
        self.watermark = math.inf
        self.changes = Counter[str]()
        """By model, the commands that a recompute cannot catch up with. One that is under way must begin again."""
        self.disturbed: dict[str, float] = {}
        """By model, when old events last came. A recompute waits for a lull in them."""
        self._evictions = WeakValueDictionary[str, Evictions]()
        self.steps = StepBuffer(self._step)
        self.lock, self._following = self.steps.lock, threading.Lock()
        self._unfollowed, self._unfollowed_rows = defaultdict[str, list[Arrived]](list), 0
        self._cohort_work, self._looked = float(_MOST_COHORT_ROWS), -math.inf
        self._said: dict[str, str] = {}
        """By model, what the log last said of its label policy."""
        for model, follower in self.followers.items():
            follower.schedule.expect_all(history.snapshot(model).predictions, follower.cursor, follower.labels.wait)

    @property
    def settings(self) -> Settings:
        """With the label policies that are in force."""
        return self.history.settings

    @property
    def now(self) -> float:
        return self.progress.now

    @property
    def reached(self) -> float:
        """The time up to which all that was sent has been read."""
        return min(self.now, self.watermark)

    def labelled_until(self, model: str) -> float:
        """The time up to which a model's labels are in."""
        return min(self.reached, self.history.snapshot(model).labelled_until(self.settings.of(model).labels, self.now))

    def apply(self, command: Command) -> Ints:
        """Returns the status of each event (see `history.rules`). The result depends on the commands alone."""
        if isinstance(command, Ingest):
            return self._ingest(command)
        self.follow()
        match command:
            case Tick():
                self._tick(command)
            case Configure():
                self._configure(command.settings, command.now, dict(command.reference_files))
                self._move_clock(Clock(command.now, watermark=self.watermark))
            case Resize():
                self.history.manifest.room = command.room
            case Choose():
                self.progress.policies[command.model] = command.policy
                self._configure(self.settings, self.now, {})
            case Forget():
                self._forget(command)
            case Shelve():
                self._stop_following(command.models)
                self.history.manifest.shelved |= set(command.models)
            case SetBack():
                self._set_back(command.now)
            case ClearSignals():
                with self.caught_up():
                    self.signals.clear(command.model, command.now)
                self._acted_on(command.model).cleared_at = self._frontier(command.model, command.now)
            case SetReference():
                with self.caught_up():
                    self.signals.set_reference(command.model, command.pairs, command.now)
                follower, place = self._acted_on(command.model), self._frontier(command.model, command.now or math.inf)
                follower.reset_at, follower.adopted = place, False
                follower.cleared_at = place if command.pairs is not None else None
            case TakeOver():
                self._take_over(command)
        return np.empty(0, np.int64)

    def follow(self) -> None:
        """Let the followers read the rows that have come. Any thread may call.

        Each model costs some time, however few its rows, so this is put off for up to a second of the clock. Whatever
        else changes a follower calls it first, and so needs no lock.
        """
        with self._following:
            parts = [
                joined
                for model, commits in sorted(self._unfollowed.items())
                for joined in self.followers[model].follow(commits, self.settings.of(model))
            ]
            self._unfollowed.clear()
            self._unfollowed_rows = 0
            self.steps.add(parts, self.now, len(self.catalog.streams))

    @contextmanager
    def caught_up(self) -> Iterator[None]:
        """Wait until the streams have every event so far, and hold the lock. It cannot be nested."""
        self.follow()
        with self.steps.caught_up():
            yield

    def catch_up(self) -> None:
        with self.caught_up():
            pass

    def has_work(self, clock: Clock) -> bool:
        """Whether a tick could change anything but the contents of time windows."""
        self.follow()
        return (
            (self._is_new_minute(clock.now) and bool(self.followers))
            or self.tally.has_work(clock)
            or any(each.has_work(self.history.snapshot(model), clock) for model, each in self.followers.items())
        )

    # Events.

    def _ingest(self, command: Ingest) -> Ints:
        batch, statuses = command.batch, np.empty(0, np.int64)
        clock = command.clock and replace(command.clock, now=max(command.clock.now, self.now))
        are_many = self._unfollowed_rows >= _UNFOLLOWED_ROWS + _UNFOLLOWED_PER_MODEL * len(self._unfollowed)
        if are_many or (clock and clock.now // 1 != self.now // 1):
            self.follow()
        for model, bins in command.bins.items():
            with self.caught_up():
                self.signals.features.own.put((model,), bins)
                self.signals.detectors.reset_stale(model)
            self.changes[model] += 1
            for name in bins.never_seen:
                self.notices.add(f"model {model!r}: none of its first predictions has the feature {name!r}. {NO_BINS}")
        if len(batch):
            scored = ~np.isnan(batch.score)
            usable = scored if batch.unscored is None else scored & ~batch.unscored
            version = self._versions(batch, np.flatnonzero(usable), clock.now if clock else -math.inf)
            statuses = np.where(scored & (version == 0), rules.NO_ROOM_FOR_VERSION, rules.NEW_SCORE)
            if batch.unscored is not None:
                statuses[batch.unscored] = rules.UNSCORED
            arrivals = Arrivals(self.history, batch, statuses, clock)
            (join := Join(arrivals, version, command.features)).apply()
            self.tally.count(arrivals, join.labelling)
            for model in sorted(join.amended if clock else arrivals.touched | join.amended):
                self.follow()
                self._acted_on(model).pause()
            if clock:
                self._note_arrivals(sorted(arrivals.touched), batch, clock.now)
        self.totals.duplicates += command.repeated
        for reason, count in command.rejected.items():
            self.totals.reject(reason, count)
        if clock:
            self._move_clock(clock)
            self._evict(clock, by_age=False)
        return statuses

    def _note_arrivals(self, models: list[str], batch: Batch, now: float) -> None:
        oldest = np.fmin.reduce(batch.time)
        with self._following:
            self._unfollowed_rows += len(batch) if batch.class_scores is None else batch.class_scores.size
            for model in models:
                if oldest < now - (follower := self._follower(model)).labels.grace:
                    self.disturbed[model] = now
                if not follower.paused:
                    self._unfollowed[model].append(Arrived(self.history.models[model], now))

    def _versions(self, batch: Batch, scored: Ints, now: float) -> Ints:
        """For each row with a score, its version's serial number, or 0 if there is no room."""
        history, version, names, room = self.history, np.zeros(len(batch), np.int64), len(batch.version.values), None
        found = groups(batch.model.codes[scored].astype(np.int64) * names + batch.version.codes[scored])
        for code, at in sorted(found, key=lambda group: group[1][0]):
            model, name = batch.model.values[code // names] or "", batch.version.values[code % names] or ""
            if model in history.manifest.shelved:  # What it had is another daemon's to show.
                history.discard(model)
            if (serial := history.serial(model, name)) is None:
                if (room := history.room_for_versions(now) if room is None else room) <= 0:
                    continue
                serial, room = history.new_version(model, name, now), room - 1
            version[scored[at]] = serial
        return version

    def _follower(self, model: str) -> Follower:
        if model in self.history.manifest.shelved:
            return Follower(self.settings.of(model).labels, paused=True)
        if model not in self.followers:
            self.followers[model] = Follower(self.settings.of(model).labels)
        return self.followers[model]

    def _release(self, parts: Iterable[JoinedRows]) -> None:
        for joined in parts:
            self.steps.add([joined], self.now, len(self.catalog.streams))

    def _step(self, joined: JoinedRows, now: float) -> None:
        """Each version was in the history before its rows were buffered, and is erased only once they are taken."""
        scorers, models = self.history.manifest.scorers, self.history.models
        owners = {serial: models[scorers[serial].model] for serial, _ in groups(joined.version) if serial in scorers}
        self.monitor.step(joined, now, owners)
        self.totals.unsegmented += self.monitor.unsegmented
        self.monitor.unsegmented = 0

    def join_failures(self) -> list[JoinFailure]:
        pending = Counter[str]()
        for version in self.catalog.versions.values():
            pending[version.model] += version.pending
        return self.tally.join_health.failures(pending)

    def join_causes(self) -> list[str]:
        return self.tally.join_health.causes({version.model for version in self.catalog.versions.values()})

    # Time.

    def _tick(self, command: Tick) -> None:
        clock = replace(command.clock, now=max(command.clock.now, self.now))
        for model, follower in self.followers.items():
            self._release(follower.end_waits(self.history.snapshot(model), self.settings.of(model), clock))
        self.tally.end_strays(clock)
        self._move_clock(clock)
        self.follow()
        if command.look:
            self.steps.then(partial(self.look, self.followed(), self.reached, self.now))
            self._evict(clock, by_age=True)

    def _move_clock(self, clock: Clock) -> None:
        progress, now, self.watermark = self.progress, max(clock.now, self.now), clock.watermark
        if progress.jump and now > progress.jump[1] + DAY and now <= self.now + HOUR:
            progress.jump = None
        if now > self.now + HOUR > -math.inf:
            progress.jump = self.now, now
        is_new_minute, progress.now = self._is_new_minute(now), now
        if is_new_minute:
            self.follow()
            self.steps.then(partial(self.monitor.retire, now, {m for m, each in self.followers.items() if each.paused}))

    def _is_new_minute(self, now: float) -> bool:
        return now > self.now and now // MINUTE != self.now // MINUTE

    def has_come_back(self, now: float) -> bool:
        """Whether the clock shows about what it would have shown without its last jump."""
        if (jump := self.progress.jump) is None or now >= self.now - HOUR:
            return False
        return jump[0] - MINUTE <= now <= jump[0] + (self.now - jump[1]) + HOUR

    def _set_back(self, now: float) -> None:
        jumped_to, latest = (self.progress.jump or (now, now))[1], now + self.settings.limits.future
        self.history.set_back(now, latest)
        self.catch_up()
        with self._following:  # Or a reader could move the streams ahead again.
            ahead, self.progress.now = self.now, now
            self.steps.set_back(now)
        with self.caught_up():
            self.signals.episodes.forget_after(min(jumped_to, latest))
            self.signals.context.now = min(self.signals.context.now, now)
            for key, stream in self.catalog.streams.items():
                stream.state.last_active, held = min(stream.state.last_active, now), stream.held(ahead)
                self.catalog.rebuild(key, [held[held.time <= latest]], now)
        self.progress.jump, self._looked = None, now
        self.tally.set_back(now)
        for model, follower in self.followers.items():
            follower.cursor, follower.backfill = Cursor(), (0, -math.inf)
            self._acted_on(model).pause()

    def followed(self) -> list[Snapshot]:
        return [self.history.snapshot(model) for model, follower in self.followers.items() if not follower.paused]

    def look(self, snapshots: list[Snapshot], reached: float, now: float) -> None:
        """On the step thread."""
        self.warn()
        earned = _COHORT_ROWS_A_SECOND * (now - self._looked) if now > self._looked else 0
        self._cohort_work, self._looked = min(self._cohort_work + earned, _MOST_COHORT_ROWS), now
        self._cohort_work = self.monitor.look(snapshots, reached, self._cohort_work)

    def warn(self) -> None:
        for version in self.catalog.versions.values():
            for text in version_warnings(version, self.catalog.streams[StreamKey(version.model, version.name, "")]):
                self.notices.log_once(f"model {version.model!r}, version {version.name!r}: {text}")
        if self.join_failures():
            self.notices.log_once(NOTHING_JOINS)
        for cause in self.join_causes():
            self.notices.log_once(cause)

    def _evict(self, clock: Clock, by_age: bool) -> None:
        history, had_strays = self.history, False
        for model, part, is_old in history.excess(Clock(self.now, watermark=self.watermark), by_age):
            had_strays |= model == STRAYS
            self.follow()
            if model in self.followers:
                self._follow_before_eviction(history.models[model], clock)
            self.totals.forgotten_ids += part.record.ids * (not is_old and model != STRAYS)
            history.evict(model)
        if had_strays:
            self.totals.unmatched_labels += self.tally.recount_strays()

    def _follow_before_eviction(self, snapshot: Snapshot, clock: Clock) -> None:
        """The oldest part must reach the figures before it leaves, even if writes have to wait for a recompute."""
        model, settings = snapshot.model, self.settings.of(snapshot.model)
        if self.followers[model].is_behind(snapshot, settings.labels):
            self.changes[model] += 1
            recompute = self.begin_recompute(model, clock).result()
            try:
                recompute.run(lambda: (snapshot, self.now))
            except Exception as failure:  # The bounds must hold all the same.
                self.cannot_recompute(model, failure)
            else:
                self.swap(recompute)
        if (of_recompute := self._evictions.get(model)) is not None:
            of_recompute.append((snapshot, self.reached))
        if not (follower := self.followers[model]).paused:
            self._release(follower.abandon(snapshot, settings, self.now))
        if follower.labels.period == settings.labels.period:  # Or the recompute that is due has other cohorts.
            self.steps.then(partial(self.monitor.last_figures, snapshot, self.reached))

    # Changes of mind.

    def _configure(self, stated: Settings, now: float, files: dict[str | None, Batch]) -> None:
        old, policies = self.settings, self.progress.policies
        chosen = {
            model: replace(own, labels=policy.over(own.labels, own.classes is None))
            for model, policy in policies.items()
            if (own := stated.stated(model)).labels.auto
        }
        new = self.history.settings = replace(stated, chosen=chosen)
        for model in sorted(self.history.manifest.shelved):
            if reinterpreting_key(True, old.of(model), new.of(model)):
                self.history.discard(model)
        with self.caught_up():
            bases = {key[0]: state.basis for key, state in self.signals.references.models.states.items()}
            dropped = self.catalog.configure(new, max(now, self.now))
            self.signals.drop(dropped)
            self.signals.configure(files)
            for model, follower in self.followers.items():
                before, after = old.of(model), new.of(model)
                basis = self.signals.references.basis(model)
                if bases.get(model, basis) != basis:
                    follower.adopted = False
                if bases.get(model, basis) != basis or shape(old, before, follower) != shape(new, after, follower):
                    self._acted_on(model).pause()
                elif not follower.paused:
                    follower.labels = after.labels
                if cohort_shape(old, before) != cohort_shape(new, after):
                    # What an upgrade has kept beside the history fits only the cohorts that it came from.
                    self.history.begins_after(model, -math.inf, self.history.snapshot(model).since)
                self.changes[model] += before != after
                for name in sorted({*before.kept_fields} - {*after.kept_fields}):
                    self.notices.warn(
                        f"model {model!r}: the field {name!r} is no longer read. The history keeps what it has"
                    )
                if (reason := explained(after.labels, policies.get(model))) != self._said.get(model):
                    self._said[model] = reason
                    self.notices.say(f"model {model!r}: {reason}")

    def _acted_on(self, model: str) -> Follower:
        self.changes[model] += 1
        return self._follower(model) if model in self.history.models else Follower(self.settings.of(model).labels)

    def _frontier(self, model: str, now: float) -> float:
        return self._acted_on(model).frontier(self.history.snapshot(model), now)

    def _forget(self, command: Forget) -> None:
        with self.caught_up():
            self.monitor.forget(command.models, command.version)
            for model in command.models:
                self.history.erase(model, command.version)
                self.changes[model] += 1
                if command.version is None:
                    self.followers.pop(model, None)
                    self.progress.policies.pop(model, None)
                elif model in self.followers:
                    self.followers[model].adopted = True
        self.tally.recount_strays()
        self._configure(self.settings, self.now, {})

    def _stop_following(self, models: list[str]) -> None:
        with self.caught_up():
            self.monitor.forget(models, None)
        for model in models:
            self.changes[model] += 1
            self.followers.pop(model, None)

    def _take_over(self, command: TakeOver) -> None:
        clock = replace(command.clock, now=max(command.clock.now, self.now), started=-math.inf)
        self.history.manifest.shelved -= set(command.resumed)
        for model in command.resumed:
            self._acted_on(model).pause()
        for model in sorted(command.history_starts.keys() & self.history.models.keys()):
            self.history.begins_after(model, command.history_starts[model], -math.inf)
            self.changes[model] += 1
        if command.policies:
            self.progress.policies |= command.policies
            self._configure(self.settings, self.now, {})
        for model in filter(self.followers.__contains__, command.rebuilt):
            self.history.set_feed(model, replace(self.history.snapshot(model).feed, whole_at=-math.inf))
            follower, snapshot = self._acted_on(model), self.history.snapshot(model)
            follower.backfill = snapshot.predictions.end, -math.inf
            self._release(follower.end_waits(snapshot, self.settings.of(model), clock))
            follower.taken_over_at = follower.frontier(snapshot, clock.now)
        if command.rebuilt:
            self._move_clock(clock)
        with self.caught_up():
            for model in take_over(self.signals, command.references, command.rebuilt):
                self._acted_on(model).adopted = True

    @property
    def stale(self) -> list[str]:
        return sorted(model for model, follower in list(self.followers.items()) if follower.stale)

    def begin_recompute(self, model: str, clock: Clock) -> Future[Recompute]:
        """The step thread copies what it needs of the monitor, so that no write waits for a step."""
        self.follow()
        clock = replace(clock, now=max(clock.now, self.now))
        snapshot, scorers = self.history.snapshot(model), self.history.manifest.scorers
        labelled_at = max((scorers[serial].last_label for serial in snapshot.versions), default=-math.inf)
        follower, evictions = replace(self.followers[model]), Evictions()
        self._evictions[model] = evictions
        return self.steps.then(partial(Recompute, self.monitor, follower, snapshot, clock, labelled_at, evictions))

    def cannot_recompute(self, model: str, failure: BaseException) -> None:
        log.error("cannot recompute the model %r", model, exc_info=failure)
        self.notices.add(f"model {model!r}: its figures cannot be worked out again ({failure}). Run `aucwatch repair`")

    def swap(self, recompute: Recompute) -> Future[None]:
        """It is in no journal. After a crash the model is still stale, or a checkpoint has the new figures.

        The follower changes at once. The monitor does on the step thread, after the old follower's last rows.
        """
        self.follow()
        model, snapshot = recompute.model, self.history.snapshot(recompute.model)
        rest = list(recompute.new_rows(snapshot, self.now))
        del self._evictions[model]
        if recompute.has_missed_rows:
            return self.steps.then(lambda: None)
        self.followers[model] = recompute.follower
        if recompute.relearns:
            self.notices.add(f"model {model!r}: {RELEARNED}")
        scorers = {serial: replace(self.history.manifest.scorers[serial]) for serial in snapshot.versions}
        return self.steps.then(partial(recompute.swap, self.monitor, rest, snapshot, scorers, self.now))

    def mend(self) -> dict[str, int]:
        """Drop the history's damaged rows. Returns how many each model has lost."""
        lost = self.history.mend()
        for model in lost.keys() - {STRAYS}:
            self._follower(model).pause()
        self.tally.recount_strays()
        return lost
