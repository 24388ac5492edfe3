"""Every model's references: made from the config, uploaded, or learned from the pairs of each step."""

import logging
import math
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from aucsketch.drift.calibration import Calibration
from aucsketch.drift.fit import Fit
from aucsketch.drift.pooled import PooledLearner
from aucsketch.drift.reference import DRAFTS_AFTER, Learner, Reference
from aucsketch.features.findings import Cause
from aucwatch.events import Batch
from aucwatch.monitor.catalog import Catalog
from aucwatch.monitor.changes import ChangeTracker, Key
from aucwatch.monitor.signals.records import ReferenceStatus, Unarmed
from aucwatch.monitor.signals.references.basis import Basis, ModelState, Term, file_for, references_of
from aucwatch.monitor.signals.references.state import (
    OwnCalibration,
    PooledReference,
    ReferenceState,
    goal_of,
    reference_goal,
    reference_notices,
)
from aucwatch.monitor.stream import ALL_VERSIONS, StreamKey, StreamUpdate
from aucwatch.monitor.warnings import is_out_of_time
from aucwatch.priority import giving_way

log = logging.getLogger(__name__)


Eras = list[tuple[int, Reference | None]]
"""The references that have stood in a step, each from after a row of it. The first stood before the step."""


@dataclass(slots=True)
class Learned:
    """The rows of one step at which things became known for one model. What is missing was known before, if at all."""

    reference: dict[str, Eras] = field(default_factory=dict)
    pooled: dict[str, Eras] = field(default_factory=dict)
    calibration: dict[StreamKey, int] = field(default_factory=dict)
    outgrown: dict[str, list[tuple[int, Fit | None]]] = field(default_factory=dict)
    """By segment, each row at which the reference grew, with what it had been until then."""
    mixed: float = math.inf
    """From this row on, the pairs are of more than one version."""
    causes_at: Callable[[int], list[Cause]] | None = None


class Calibrated(NamedTuple):
    since: int
    calibration: Calibration
    origin: Literal["version", "model"]


_BEFORE = Learned()
_PAIRS_FOR_DRAFT = 3000
"""A guess, for as long as the share of positives is not known."""


class References:
    def __init__(self, catalog: Catalog, saved: MutableMapping[str, bytes]) -> None:
        self._catalog = catalog
        self.files = ChangeTracker("file", dict[str, Reference], saved)
        self.models = ChangeTracker("model", ModelState, saved)
        self.segments = ChangeTracker("reference", ReferenceState, saved, ReferenceState.buffers)
        self.pooled = ChangeTracker("pooled-reference", PooledReference, saved, PooledReference.buffers)
        self.own = ChangeTracker("calibration", OwnCalibration, saved, OwnCalibration.buffers)
        self.first_scores: Callable[[StreamKey], tuple[float, float] | None] = lambda _: None
        """When a stream's first score was made, and how many have come a second since."""
        self._logged: dict[str, set[tuple[str, str]]] = {}
        """By model, each segment and warning that the log has had. This is no part of the state."""

    def names(self) -> list[Key]:
        return list(self.segments.states)

    def of(self, model: str, segment: str) -> ReferenceState:
        return self.segments.states.get((model, segment)) or ReferenceState()

    def auc(self, model: str, segment: str) -> float | None:
        """For the figures. Where no version has served long enough to give one, that of the model as a whole."""
        reference = self.of(model, segment).reference or self.of_model(model, segment)
        return reference.auc if reference else None

    def eras(self, key: StreamKey, learned: Learned) -> Eras:
        """Of a stream, or of a model as a whole."""
        if key.version == ALL_VERSIONS and (pooled := self.pooled.states.get((key.model, key.segment))):
            return learned.pooled.get(key.segment) or [(-1, pooled.reference)]
        return learned.reference.get(key.segment) or [(-1, self.of(key.model, key.segment).reference)]

    def at(self, key: StreamKey, learned: Learned, row: int) -> Reference | None:
        return [reference for since, reference in self.eras(key, learned) if since <= row][-1]

    def of_model(self, model: str, segment: str) -> Reference | None:
        """The reference of a model as a whole."""
        return self.eras(StreamKey(model, ALL_VERSIONS, segment), _BEFORE)[-1][1]

    def grows_with(self, key: StreamKey) -> bool:
        """Whether later versions inherit what this stream adds. Only the version that it was learned from has a say."""
        return key.version == self.of(key.model, key.segment).scale_of

    def grow(self, key: StreamKey, grown: Fit, row: int, learned: Learned) -> None:
        state = self.segments.edit((key.model, key.segment))
        learned.outgrown.setdefault(key.segment, []).append((row, state.growing))
        state.grown = grown

    def growing(self, key: StreamKey, row: int, learned: Learned) -> Fit | None:
        """What a `sequential` that begins at this row of the step grows from."""
        if key.version == ALL_VERSIONS and (pooled := self.pooled.states.get((key.model, key.segment))):
            return pooled.reference.fit if pooled.reference else None
        earlier = (fit for until, fit in learned.outgrown.get(key.segment, ()) if row <= until)
        return next(earlier, self.of(key.model, key.segment).growing)

    def fits_scale(self, key: StreamKey) -> bool:
        """Whether a version's scores can be compared with those of the reference."""
        state, version = self.of(key.model, key.segment), self._catalog.version(key.model, key.version)
        if state.learning or not (state.reference and (calibration := state.reference.calibration) and version):
            return False
        if state.scale_of == key.version:
            return True
        if (
            self._catalog.settings.of(key.model).classes is None
            and calibration.probabilities != version.has_probabilities
        ):
            return False
        is_first = self.models.states[key.model,].first_version in (None, key.version)
        return calibration.probabilities or (state.origin != "learned" and is_first)

    def calibrations(self, key: StreamKey, learned: Learned = _BEFORE) -> list[Calibrated]:
        """Those that have served a stream, each from after a row of the step. The last one stands."""
        found, state, own = [], self.of(key.model, key.segment), self.own.states.get(key)
        if state.reference and state.reference.calibration and self.fits_scale(key):
            since = self.eras(key, learned)[-1][0]
            found = [
                Calibrated(since, state.reference.calibration, "version" if state.scale_of == key.version else "model")
            ]
        if own and own.calibration:
            since = learned.calibration.get(key, -1)
            found = [*(each for each in found if each.since < since), Calibrated(since, own.calibration, "version")]
        return found

    def own_calibration(self, key: StreamKey, learned: Learned = _BEFORE, row: float = math.inf) -> Calibration | None:
        """The one that stood at a row of the step, unless it was borrowed. A file's is the first version's."""
        if not (known := [each for each in self.calibrations(key, learned) if each.since < row]):
            return None
        is_first = self.models.states[key.model,].first_version in (None, key.version)
        is_own = known[-1].origin == "version" or (is_first and self.of(key.model, key.segment).origin != "learned")
        return known[-1].calibration if is_own else None

    def why_incomplete(self, key: StreamKey, brief: bool, needs_fit: bool, drafts: bool = True) -> Unarmed | None:
        """Why a stream, or a model as a whole, cannot be judged by its reference yet, or by a draft of it."""
        settings, state = self._catalog.settings.of(key.model), self.of(key.model, key.segment)
        pooled = self.pooled.states.get((key.model, key.segment)) if key.version == ALL_VERSIONS else None
        if (known := self.models.states.get((key.model,))) and known.out_of_time:
            return Unarmed("its rows are sorted and have no times, so their order shows no change")
        reference = (pooled or state).reference
        reference = None if reference and reference.draft and not drafts else reference
        if reference and (reference.fit or not needs_fit):
            return None
        if brief:
            return Unarmed("its reference is not ready")
        if reference and (pooled or not state.learning):
            return Unarmed("its reference is too small")
        if settings.labels.undecided:
            return Unarmed("its reference needs labels that have all come, and how long they take is not yet known")
        if obstacle := state.obstacle(settings):
            return Unarmed(obstacle)
        if key.version != ALL_VERSIONS and not reference and (key.model, key.segment) in self.pooled.states:
            return Unarmed("no version has served long enough to give a reference by itself")
        goal, learner = (
            reference_goal(settings) if drafts else goal_of(settings.reference),
            pooled.learner.gathered if pooled and pooled.learner else state.learner,
        )
        if learner and (progress := learner.progress(goal)):
            return Unarmed.until(f"its reference is {int(100 * progress)}% learned", learner.ready_at(goal))
        if learner or state.stated_learner:
            return Unarmed("its reference needs more pairs of both classes")
        if settings.labels.release == "on_maturity" and (first := self.first_scores(key)):
            seconds = max(goal.seconds, goal.pairs / first[1])
            if goal.min_drop is not None:
                seconds = min(seconds, max(DRAFTS_AFTER, _PAIRS_FOR_DRAFT / first[1]))
            ready = first[0] + settings.labels.wait + seconds
            return Unarmed.until("no prediction has matured yet, and its reference needs matured ones", ready)
        return Unarmed("its reference needs labelled pairs, and none has come")

    def status(self, model: str, segment: str) -> ReferenceStatus | None:
        state = self.segments.states.get((model, segment))
        if state and not state.reference and (pooled := self.pooled.states.get((model, segment))):
            # The ordinary one starts over with each version, so its progress would never arrive.
            learner = pooled.learner.gathered if pooled.learner else None
            state = ReferenceState("learned", pooled.reference, state.version, learner)
        return state.status(model, segment, self._catalog.settings.of(model)) if state else None

    def read_files(self, files: Mapping[str | None, Batch]) -> None:
        """See `Configure.reference_files`. If there are none, the files are taken to be as they were."""
        settings = self._catalog.settings
        for stale in list(self.files.states) if files else ():
            self.files.remove(stale)
        for owner, batch in files.items():
            key, of = ((), settings.defaults) if owner is None else ((owner,), settings.of(owner))
            self.files.put(key, references_of(batch, of))

    def _from_file(self, model: str) -> dict[str, Reference]:
        return file_for(self.files.states, self._catalog.settings, model) or {}

    def basis(self, model: str) -> Basis:
        return Basis.of(self._catalog.settings.of(model), self._from_file(model))

    def complete_from_file(self, model: str) -> None:
        """A reference that was read by an earlier release gets the parts that it lacked."""
        for segment, reference in self._from_file(model).items():
            if (state := self.of(model, segment)).origin == "file" and state.reference != reference:
                self.segments.edit((model, segment)).reference = reference

    def start_anew(self, model: str, uploaded: Mapping[str, Reference]) -> None:
        basis, known = self.basis(model), self.models.states.get((model,))
        states = basis.states(self._catalog.settings.of(model), self._from_file(model))
        if uploaded and basis.enabled:
            states = {segment: ReferenceState("uploaded", found) for segment, found in uploaded.items()}
        self.forget(model)
        for segment, state in states.items():
            self.segments.put((model, segment), state)
        self.models.put(
            (model,), replace(known, basis=basis, first_version=None) if known and basis.enabled else ModelState(basis)
        )

    def forget(self, model: str) -> None:
        self._logged.pop(model, None)
        self.models.remove((model,))
        for tracker in self.segments, self.pooled, self.own:
            for key in tracker.of_model(model):
                tracker.remove(key)

    def learn(self, model: str, updates: Sequence[StreamUpdate]) -> Learned | None:
        """Give a step's pairs to the learners. None if no signal is to see them."""
        settings = self._catalog.settings.of(model)
        if (model,) not in self.models.states:
            self.start_anew(model, {})
        for update in updates:
            if (name := (model, update.key.segment)) not in self.segments.states:
                self.segments.put(name, ReferenceState())
        full = [update for update in updates if update.has_all_rows]
        learning = {u.key.segment for u in full if len(u.pairs) and self.of(model, u.key.segment).learning}

        state, learned = self.models.edit((model,)), Learned()
        state.out_of_time = any(
            is_out_of_time(update)
            or (state.out_of_time and np.isnan(update.pairs.time).all() and np.isnan(update.score_time).all())
            for update in full
        )
        if state.out_of_time:
            return None
        terms = list(state.source.terms({update.key.version: update for update in full}))
        terms = terms if settings.champion is None else [Term(settings.champion, 0, math.inf)]
        state.first_version = terms[0].version if state.first_version is None else state.first_version
        learned.mixed = _mixed_from(state, full) if settings.champion is None else math.inf
        # The labels that have come so far may be the easy ones. Once the wait is known, a recompute brings them again.
        is_settled = not settings.labels.undecided
        for term in terms if is_settled else ():
            for update in giving_way(updates):
                if update.key.version == term.version and self._is_learning(model, update.key.segment):
                    self._learn_reference(update, term, learned)
        for update in full if settings.drift.expected and is_settled else ():
            self._learn_calibration(update, state.first_version, learned)
        self.warn(model, sorted(learning))
        return learned

    def _is_learning(self, model: str, segment: str) -> bool:
        pooled = self.pooled.states.get((model, segment))
        return self.of(model, segment).learning or bool(pooled and pooled.learner)

    def _learn_reference(self, update: StreamUpdate, term: Term, learned: Learned) -> None:
        start, stop = update.pair_order.searchsorted([term.start, term.stop])
        (model, version, segment), pairs = update.key, update.pairs[start:stop]
        if not len(pairs):
            return
        state = self.segments.edit(name := (model, segment))
        if state.learner and state.version not in (None, version) and name not in self.pooled.states:
            learner = PooledLearner.continuing(state.learner, 0)
            self.pooled.put(name, PooledReference(learner, [state.version or ""], state.reference))
            learned.pooled[segment] = list(self.eras(update.key, learned))
        learners: list[tuple[ReferenceState | PooledReference, dict[str, Eras]]] = []
        if name in self.pooled.states:
            learners.append((self.pooled.edit(name), learned.pooled))
        if state.learning:
            learners.append((state, learned.reference))
        for each, by_segment in learners:
            eras = by_segment.setdefault(segment, [(-1, each.reference)])
            for used, reference in each.learn(pairs, version, update.settings):
                row = update.pair_order.item(start + used - 1) if used else update.pair_order.item(start) - 1
                eras.append((row, reference))

    def _learn_calibration(self, update: StreamUpdate, first_version: str, learned: Learned) -> None:
        key, state = update.key, self.of(update.key.model, update.key.segment)
        if len(update.pairs) and key not in self.own.states:
            given = state.reference is None or (
                state.reference.calibration and (state.origin == "learned" or self.fits_scale(key))
            )
            if key.version != first_version or not given:
                self.own.put(key, OwnCalibration(Learner(update.settings.weighted)))
        own = self.own.states.get(key)
        if own and own.learner and (row := self.own.edit(key).learn(update.pairs, update.settings)) is not None:
            learned.calibration[key] = int(update.pair_order[row])

    def drop(self, streams: Sequence[StreamKey], idle: bool) -> None:
        """These streams are gone from the catalog, perhaps for being `idle`."""
        live = {(key.model, key.segment) for key in self._catalog.streams} if streams else set()
        for key in streams:
            self.own.remove(key)
            version_stays = self._catalog.version(key.model, key.version) is not None
            if not version_stays:
                self.models.edit((key.model,)).source.forget(key.version)
            if state := self.segments.states.get(name := (key.model, key.segment)):
                if state.version == key.version:
                    self.segments.edit(name).start_over(None)
                # A reference outlives its version, to judge the next. A segment takes its own reference along.
                segment_is_over = version_stays or (idle and key.segment)
                if name not in live and state.origin == "learned" and (segment_is_over or state.learning):
                    self.segments.remove(name)
                    if segment_is_over:
                        self.pooled.remove(name)

    def warn(self, model: str, segments: Sequence[str]) -> None:
        """Log each warning once for a reference. Those about a file are logged when it is read."""
        settings, logged = self._catalog.settings.of(model), self._logged.setdefault(model, set())
        statuses = [self.of(model, segment).status(model, segment, settings) for segment in segments]
        for status in statuses:
            status.warnings = [warning for warning in status.warnings if (status.segment, warning) not in logged]
            logged.update((status.segment, warning) for warning in status.warnings)
        for notice in reference_notices(statuses, multiclass=settings.classes is not None):
            log.warning("model %r: %s", model, notice)


def _mixed_from(state: ModelState, updates: Sequence[StreamUpdate]) -> float:
    if state.mixed:
        return 0
    for row, version in sorted((int(each.pair_order[0]), each.key.version) for each in updates if len(each.pairs)):
        if state.sole_version not in (None, version):
            state.mixed = True
            return row
        state.sole_version = version
    return math.inf
