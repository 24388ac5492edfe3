"""Apply commands in order. Live traffic, recovery and `replay` all come through `Engine.apply`.

One thread applies commands. Others may read, inside `Engine.reading`.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from aucsketch.arrays import Floats, Ints
from aucwatch.clock import Clock
from aucwatch.config.model import MINUTE, Settings
from aucwatch.engine.commands import Command, Configure, Forget, Ingest, SetReference, TakeOver
from aucwatch.engine.steps import StepBuffer
from aucwatch.engine.totals import Totals
from aucwatch.events import Batch, Reason, Rejection, outcomes
from aucwatch.join.erase import erase
from aucwatch.join.ledger import Ledger
from aucwatch.join.pages import ReadPages
from aucwatch.join.rules import DUPLICATE, NEW_SCORE, NO_ROOM_FOR_ID, NO_ROOM_FOR_VERSION, SAMPLED_OUT, Join
from aucwatch.join.waits import Sweep, rows_of
from aucwatch.signals import Signals
from aucwatch.streams.catalog import Catalog
from aucwatch.streams.joined import NO_OUTCOME, JoinedRows, groups
from aucwatch.streams.routing import route

_REFUSALS = {
    NO_ROOM_FOR_ID: (Reason.TOO_MANY_IDS, "limits.ids are waiting already; raise it, or lower labels.sample"),
    NO_ROOM_FOR_VERSION: (Reason.TOO_MANY_VERSIONS, "a new model or version would pass limits.versions"),
}


class Engine:
    def __init__(self, settings: Settings, read_pages: ReadPages) -> None:
        self.catalog = Catalog(settings)
        self.ledger = Ledger(read_pages)
        self.signals = Signals(self.catalog)
        self.totals = Totals()
        self.now = -math.inf
        self.id_seconds = 0.0
        """Grows by an id's wait for each id held, so its rate is the number of ids that will be held."""
        self.hiders: dict[str, Callable[[], frozenset[str]]] = {}
        """By source, the models that no reader may show just now. This is no part of the state."""
        self._steps = StepBuffer(self._step)

    @property
    def settings(self) -> Settings:
        return self.catalog.settings

    def apply(self, command: Command) -> Ints:
        """Returns the fate of each event (see `join.rules`). The result depends on the commands alone."""
        if isinstance(command, Ingest):
            return self._ingest(command)
        if isinstance(command, TakeOver) and command.rebuilt:
            self._ingest(Ingest(command.clock), set(command.rebuilt))
        with self.reading():
            if isinstance(command, Configure):
                self._configure(command)
            elif isinstance(command, SetReference):
                self.signals.set_reference(command.model, command.pairs, command.now)
            elif isinstance(command, TakeOver):
                self.signals.take_over(command.references, command.rebuilt)
        if isinstance(command, Forget):
            self._forget(command)
        return np.empty(0, np.int64)

    def hidden_models(self) -> frozenset[str]:
        """Ask inside `mapping`: a model is hidden before its first event is applied."""
        return frozenset().union(*(hider() for hider in list(self.hiders.values())))

    def has_work(self, clock: Clock) -> bool:
        """Whether letting time pass could change anything but the contents of time windows."""
        return min(clock.now, clock.horizon) >= self.ledger.next_look or (
            self._is_new_minute(clock.now) and bool(self.catalog.versions)
        )

    @contextmanager
    def reading(self, now: float | None = None) -> Iterator[None]:
        """Hold the streams and signals still, with every applied event in them and time windows moved to `now`."""
        with self._steps.caught_up():
            if now is not None:
                for stream in self.catalog.streams.values():
                    stream.advance(now)
            yield

    def _ingest(self, command: Ingest, without_grace: Collection[str] = ()) -> Ints:
        clock, before = command.clock, self.now
        now = max(clock.now, before)
        statuses, arrived = np.empty(0, np.int64), None
        if command.batch is not None and len(command.batch):
            arrival = np.full(len(command.batch), now)
            if clock.replaying:
                arrival = np.fmax.accumulate(np.fmax(command.batch.time, before))
            statuses, arrived = self._join(command.batch, clock, arrival)
        if command.end_waits:
            sweep = Sweep(self.ledger, self.catalog, clock, without_grace)
            for ended in sweep.parts():
                if arrived is not None:
                    cut = int(arrived.moment.searchsorted(ended.moment[-1], "right"))
                    ended, arrived = (
                        _merged([arrived[:cut], ended], [arrived.moment[:cut], ended.moment]),
                        arrived[cut:],
                    )
                # A live reader may have moved time windows past the instant when these were due.
                ended.moment = np.maximum(ended.moment, before if clock.replaying else now)
                self._gather(ended)
            self.totals.unmatched_labels += sweep.unmatched_labels
        if arrived is not None:
            self._gather(arrived)

        if (excess := self.ledger.held - (limit := self.settings.limits.ids)) > 0:
            self.totals.forgotten_ids += self.ledger.forget_oldest(excess + limit // 100)
        self.totals.duplicates += command.repeated
        for reason, count in command.rejected.items():
            self.totals.reject(reason, count)
        if self._is_new_minute(now):
            with self.reading(now):
                self.signals.drop(self.catalog.retire(now), idle=True)
        self.now = now
        return statuses

    def _is_new_minute(self, now: float) -> bool:
        return now > self.now and now // MINUTE != self.now // MINUTE

    def _join(self, batch: Batch, clock: Clock, arrival: Floats) -> tuple[Ints, JoinedRows]:
        scored = ~np.isnan(batch.score)
        version, outcome = self._identify(batch, np.flatnonzero(scored))
        statuses = np.where(scored & (version == 0), NO_ROOM_FOR_VERSION, NEW_SCORE)
        time = batch.time if clock.replaying else np.where(np.isnan(batch.time), arrival, batch.time)
        joined = JoinedRows.of_scores(batch, version, outcome, time, arrival)

        join = Join(self.ledger, self.catalog, clock)
        if batch.id:
            rows = np.flatnonzero(np.fromiter(map(bool, batch.id), np.bool_, len(batch)) & (statuses == NEW_SCORE))
            statuses[rows], joined.key[rows] = join.apply(batch, rows, version, arrival)
            self.id_seconds += join.id_seconds
        self._count(statuses, scored, joined)

        new = np.flatnonzero(statuses == NEW_SCORE)
        arrived = joined if len(new) == len(joined) else joined[new]
        if join.endings:
            ending_rows = np.array(join.ending_rows)
            ended = rows_of(join.endings, joined.key[ending_rows], arrival[ending_rows])
            arrived = _merged([arrived, ended], [new, ending_rows])
        return statuses, arrived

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
            if not (known := self.catalog.version(model, name)):
                with self._steps.lock:
                    known = self.catalog.admit_version(model, name)
            if known:
                rows, meanings = scored[at], outcomes(self.settings.of(model))
                by_code = np.array([meanings.get(label or "", NO_OUTCOME) for label in batch.label.values])
                version[rows], outcome[rows] = known.serial, by_code[batch.label.codes[rows]]
        return version, outcome

    def _count(self, statuses: Ints, scored: np.ndarray, joined: JoinedRows) -> None:
        totals, tally = self.totals, np.bincount(statuses, minlength=NO_ROOM_FOR_VERSION + 1).tolist()
        accepted = statuses < DUPLICATE
        scores, pairs = int(np.count_nonzero(accepted & scored)), int(np.count_nonzero(accepted & joined.labelled))
        totals.pairs += pairs
        totals.predictions += scores - pairs
        totals.labels += sum(tally[:DUPLICATE]) - scores
        totals.duplicates += tally[DUPLICATE]
        totals.sampled_out += tally[SAMPLED_OUT]
        for status, (reason, _) in _REFUSALS.items():
            totals.reject(reason.value, tally[status])

    def _gather(self, joined: JoinedRows) -> None:
        self._steps.add(joined, len(self.catalog.streams))

    def _step(self, joined: JoinedRows) -> None:
        routed = route(joined, self.catalog)
        self.totals.unsegmented += routed.unsegmented
        self.signals.observe(routed.updates)
        for stream in routed.streams:
            stream.advance(float(joined.moment[-1]))

    def _configure(self, command: Configure) -> None:
        old, new = self.settings, command.settings
        changed = [(old.defaults, new.defaults), *((old.of(m), new.of(m)) for m in old.models | new.models)]
        if any((a.labels.wait, a.labels.grace) != (b.labels.wait, b.labels.grace) for a, b in changed):
            self.ledger.change_waits(max(0.0, *(b.labels.wait - a.labels.wait for a, b in changed)))
        self.signals.drop(self.catalog.configure(new, max(command.now, self.now)))
        self.signals.configure(dict(command.reference_files))

    def _forget(self, command: Forget) -> None:
        with self.reading():
            serials = {
                version.serial
                for version in self.catalog.versions.values()
                if version.model in command.models and command.version in (None, version.name)
            }
            dropped = self.catalog.drop_versions(lambda version: version.serial in serials)
            self.signals.drop(dropped, command.models if command.version is None else ())
        erase(self.ledger, serials, set(command.models), command.version)


def refusals(statuses: Ints, lines: Ints) -> list[Rejection]:
    """The events that the engine had no room for."""
    refused = statuses > DUPLICATE
    found = zip(lines[refused].tolist(), statuses[refused].tolist(), strict=True)
    return [Rejection(line, *_REFUSALS[status]) for line, status in found]


def _merged(parts: Sequence[JoinedRows], ranks: Sequence[Floats | Ints]) -> JoinedRows:
    """Flows that are each in order of rank, as one. At equal rank, the earlier flow goes first."""
    if not len(parts[0]):
        return parts[1]
    return JoinedRows.concat(parts)[np.argsort(np.concatenate(ranks), kind="stable")]
