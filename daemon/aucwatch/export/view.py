"""What a reader may see of the engine. Readers change no result, and hold its lock only to copy."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from aucsketch.cohorts.cohort import Cohort
from aucsketch.drift.calibration import Calibration
from aucwatch.history.history import STRAYS
from aucwatch.monitor.engine import Engine
from aucwatch.monitor.signals import DriftEvent, ReferenceStatus, StreamStatus
from aucwatch.monitor.stream import ALL_VERSIONS, Stream, StreamKey
from aucwatch.monitor.warnings import version_warnings
from aucwatch.priority import MANY, give_way
from aucwatch.query.incidents import add_slices

T = TypeVar("T")
Item = TypeVar("Item")

UNNAMED = ""
"""Among hidden models, this stands for those that a source is still to bring, and cannot name. No model has it."""

_SHORTEST_TURN, _LONGEST_TURN = 0.002, 0.025
_PAIRS_AT_ONCE, _COHORT_ROWS = 100_000, 1_000_000


class Selection(NamedTuple):
    """None matches everything; the empty text matches the empty version or the whole stream."""

    model: str | None = None
    version: str | None = None
    segment: str | None = None
    window: str | None = None

    def matches(self, *names: str | None) -> bool:
        if self == EVERYTHING:
            return True
        return all(wanted is None or found is None or wanted == found for wanted, found in zip(self, names))  # noqa: B905


EVERYTHING = Selection()
FILTERS = Selection._fields


class View:
    """It has every event that was acknowledged before it was made. Hidden models are left out here and nowhere else."""

    def __init__(
        self,
        engine: Engine,
        selection: Selection = EVERYTHING,
        hidden: Callable[[], frozenset[str]] = frozenset,
        may_lag: bool = False,
    ) -> None:
        """With `may_lag` and many streams, it does without the buffered rows, since a step costs time per stream."""
        self.engine, self.selection = engine, selection
        if not (may_lag and len(engine.catalog.streams) > MANY):
            engine.catch_up()
        if not may_lag:
            self._refresh_cohorts(_COHORT_ROWS)
        with engine.lock:
            catalog = engine.catalog
            # Asked under the lock, since a model is hidden before its first event is applied.
            self.hidden = hidden()
            self.now, self.settings = engine.now, engine.settings
            self.labelled_until = {model: engine.labelled_until(model) for model in list(engine.history.models)}
            self.notices, failures = [*engine.notices.shown, *engine.join_causes()], engine.join_failures()
            cohorts = [(model, segment) for model, segments in engine.cohorts.keys.items() for segment in segments]
            self.totals = replace(engine.totals, rejected=engine.totals.rejected.copy())
            self.pending_labels, self.held_ids = engine.progress.pending_labels, engine.history.ids
            histories, stale = engine.history.models.copy(), engine.stale
            unserved = engine.history.manifest.shelved | {STRAYS}
            self.policies, evicted = engine.progress.policies.copy(), engine.history.manifest.evicted.copy()
            self.segments_full = catalog.segment_streams >= self.settings.limits.segments
            self.superseded = catalog.superseded(self.now)
            versions = {(version.model, version.name): replace(version) for version in catalog.versions.values()}
            self._streams = catalog.streams.copy()
            self._references, self._events = engine.signals.references.names(), engine.signals.episodes.events()
        self.versions = {name: versions[name] for name in sorted(versions) if self._shows(*name)}
        self.histories = {
            name: each for name, each in sorted(histories.items()) if name not in unserved and self._shows(name, None)
        }
        self.evicted = {name: evicted.get(name, 0) for name in self.histories}
        self.recomputing = [name for name in stale if name in self.histories]
        self.streams = [self._streams[key] for key in sorted(self._streams) if self._shows(*key)]
        self.model_streams = self.streams if selection.version is None else []
        """Those that the models as a whole are made of. The filter of one version leaves none."""
        if selection.version == ALL_VERSIONS:
            self.model_streams = [
                each for key, each in sorted(self._streams.items()) if self._shows(key.model, None, key.segment)
            ]
        self.cohort_names = sorted(name for name in cohorts if self._shows(name[0], None, name[1]))
        self.join_failures = [
            each for each in failures if each.model not in self.hidden and selection.matches(each.model)
        ]
        self._with_cohorts = set(cohorts)
        self._with_releases = {each.model for each in versions.values() if each.serial in self.superseded}

    def _refresh_cohorts(self, work: float) -> None:
        """Bring their figures up to date, as far as reading so many rows allows. The engine's looks do the rest."""
        engine = self.engine
        for model in [key[0] for key, known in engine.cohorts.periods.states.copy().items() if known.outdated]:
            with engine.lock:
                periods = engine.cohorts.outdated(
                    engine.history.snapshot(model), engine.catalog.settings, engine.reached
                )
            for start, rows in periods if self.selection.matches(model) else ():
                if (work := work - rows) < 0:
                    return
                with engine.lock:
                    if not ((follower := engine.followers.get(model)) and follower.paused):
                        engine.cohorts.refresh(
                            engine.history.snapshot(model), engine.catalog.settings, engine.reached, start
                        )

    def _shows(self, model: str, version: str | None, segment: str | None = None) -> bool:
        return model not in self.hidden and self.selection.matches(model, version, segment)

    def windows(self, streams: Iterable[Stream] | None = None) -> list[tuple[Stream, str]]:
        streams, wanted = self.streams if streams is None else streams, self.selection.window
        return [(stream, name) for stream in streams for name in stream.windows if wanted in (None, name)]

    def has_cohorts(self, model: str, segment: str) -> bool:
        return (model, segment) in self._with_cohorts

    def cohorts(self, model: str, segment: str) -> list[tuple[Cohort, bool]]:
        """Oldest first, each with whether it has all its events."""
        if not self.has_cohorts(model, segment):
            return []
        with self.engine.lock:
            return [(held.cohort, not held.left_out) for held in self.engine.cohorts.of(model, segment)]

    def warnings(self) -> dict[tuple[str, str], list[str]]:
        """By model and version."""
        wholes = [(version, self._streams[StreamKey(*name, "")]) for name, version in self.versions.items()]
        return dict(zip(self.versions, self.copies(wholes, lambda found: version_warnings(*found)), strict=True))

    def champion_of(self, stream: Stream) -> Stream | None:
        version = stream.settings.champion
        if version is None or version == stream.key.version or not stream.binary:
            return None
        return self._streams.get(stream.key._replace(version=version))

    def reference_auc(self, key: StreamKey) -> float | None:
        return self.engine.signals.references.auc(key.model, key.segment)

    def calibration(self, key: StreamKey) -> Calibration | None:
        references = self.engine.signals.references
        return references.own_calibration(key) if self.settings.of(key.model).drift.expected else None

    def references(self) -> list[ReferenceStatus]:
        names = [(model, segment) for model, segment in sorted(self._references) if self._shows(model, None, segment)]
        return list(filter(None, self.copies(names, lambda name: self.engine.signals.references.status(*name))))

    def signals(self, streams: Iterable[Stream], brief: bool = False) -> dict[StreamKey, StreamStatus]:
        """Where versions replace each other, none is promised a date: it would recede with every release."""
        found = dict(self.copies(streams, lambda stream: (stream.key, self.engine.signals.status(stream.key, brief))))
        for key, status in found.items():
            if key.model in self._with_releases and not brief:
                status.unarmed = {name: replace(why, ready=None) for name, why in status.unarmed.items()}
        return found

    def model_signals(self, model: str, segments: Iterable[str]) -> list[StreamStatus]:
        return list(self.copies(segments, lambda segment: self.engine.signals.model_status(model, segment)))

    def drift(self, may_lag: bool = True) -> list[DriftEvent]:
        """Oldest first. With `may_lag`, the slices of open incidents may be from somewhat fewer pairs."""
        events = [replace(event) for event in self._events]
        add_slices(self.engine, events, self.histories.keys(), may_lag)
        return [event for event in events if self._shows(event.model, event.version, event.segment)]

    def window_copies(self, windows: Iterable[tuple[Stream, str]], copy: Callable[[Stream, str], T]) -> Iterator[T]:
        return self.copies(windows, lambda found: copy(*found), lambda found: len(found[0].windows[found[1]]))

    def copies(
        self, items: Iterable[Item], copy: Callable[[Item], T], size: Callable[[Item], int] = bool
    ) -> Iterator[T]:
        """Call `copy` for each item, under the lock. The lock is free while the caller works on the copies.

        `size` is asked after each copy, for the number of pairs in it.
        A turn lasts about as long as the wait for it did, so that neither a busy engine nor a reader is starved.
        """
        pending, copied = deque(items), deque[T]()
        while pending:
            asked, room = time.monotonic(), _PAIRS_AT_ONCE
            with self.engine.lock:
                got = time.monotonic()
                until = got + min(max(got - asked, _SHORTEST_TURN), _LONGEST_TURN)
                while pending and room > 0 and not (copied and time.monotonic() > until):
                    copied.append(copy(item := pending.popleft()))
                    room -= size(item)
            while copied:
                yield copied.popleft()
            if len(pending) > MANY:
                give_way()
