"""What the engine calls: pass each step and each command on to the references and the detectors."""

import logging
import math
import weakref
from collections import defaultdict
from collections.abc import Container, Mapping, MutableMapping, Sequence
from functools import partial

from aucsketch.arrays import Floats
from aucsketch.drift.reference import Reference
from aucsketch.features.findings import Cause
from aucsketch.features.monitor import Features
from aucwatch.events import Batch
from aucwatch.monitor.catalog import Catalog
from aucwatch.monitor.changes import ChangeTracker
from aucwatch.monitor.cohorts import Cohorts
from aucwatch.monitor.signals.blame import Blame
from aucwatch.monitor.signals.budget import own_budget, segment_budget
from aucwatch.monitor.signals.detectors import Detectors
from aucwatch.monitor.signals.episodes import EpisodeLog, episodes_of
from aucwatch.monitor.signals.incidents import FALLS
from aucwatch.monitor.signals.kinds import SIGNALS
from aucwatch.monitor.signals.kinds.early import EarlyState
from aucwatch.monitor.signals.kinds.features import features_segment
from aucwatch.monitor.signals.records import DriftEvent, StreamStatus
from aucwatch.monitor.signals.references.basis import references_of
from aucwatch.monitor.signals.references.book import References
from aucwatch.monitor.signals.references.features import FeatureReferences
from aucwatch.monitor.signals.references.rows import ReferenceRows
from aucwatch.monitor.signals.step import Context, Found
from aucwatch.monitor.signals.whole import model_updates
from aucwatch.monitor.stream import ALL_VERSIONS, StreamKey, StreamUpdate
from aucwatch.priority import giving_way

log = logging.getLogger(__name__)

OF_REFERENCE = [name for name, signal in SIGNALS.items() if signal.needs_reference]


class Signals:
    def __init__(self, catalog: Catalog, cohorts: Cohorts, saved: MutableMapping[str, bytes]) -> None:
        """Start from everything that `changes` has handed out. The catalog has its settings and streams already."""
        self._catalog = catalog
        self.references, self.features = References(catalog, saved), FeatureReferences(catalog, saved)
        self.reference_rows = ReferenceRows(catalog, self.features, saved)
        self.context, self.episodes = Context(catalog, self.references, self.features, cohorts), EpisodeLog(saved)
        self.detectors = Detectors(saved, self.episodes, self.context)
        # A cycle would keep the windows of every recompute's monitor until Python's rare full collection.
        self.references.first_scores = partial(Signals._first_scores, weakref.proxy(self))

    def changes(self) -> dict[str, bytes | None]:
        """The state that changed since the last call, by name. None deletes."""
        owners = (
            self.references,
            self.features,
            self.reference_rows,
            self.episodes,
            self.detectors,
            self.context.cohorts,
        )
        trackers = [each for owner in owners for each in vars(owner).values() if isinstance(each, ChangeTracker)]
        return {name: data for each in [*trackers, *self.detectors.of.values()] for name, data in each.changes()}

    def status(self, key: StreamKey, brief: bool = False) -> StreamStatus:
        status, of = self.detectors.status(key, brief=brief), self.detectors.of
        status.score_psi = scores.psi if (scores := of["scores"].states.get(key)) else None
        expected, known = of["expected"].states.get(key), self.references.calibrations(key)
        if expected and known and (estimate := expected.estimate(known[-1].calibration)):
            status.expected_auc, status.expected_auc_lower, status.expected_auc_upper = estimate
            status.expected_from = known[-1].origin
        return status

    def model_status(self, model: str, segment: str, brief: bool = False) -> StreamStatus:
        status = self.detectors.status(StreamKey(model, ALL_VERSIONS, segment), whole_model=True, brief=brief)
        state, champion = self.references.models.states.get((model,)), self._catalog.settings.of(model).champion
        if state and "sequential" in status.firing and (champion is not None or not state.mixed):
            own = self.detectors.of["sequential"].states.get((model, champion or state.sole_version or "", segment))
            status.firing["sequential"] = bool(own and own.firing)
        return status

    def early(self, model: str, segment: str) -> EarlyState | None:
        return self.detectors.of["model-early"].states.get((model, ALL_VERSIONS, segment))

    def monitor(self, model: str) -> Features | None:
        key = model, ALL_VERSIONS, features_segment(self._catalog.settings.of(model))
        return state.monitor if (state := self.detectors.of["model-features"].states.get(key)) else None

    def observe(self, updates: Sequence[StreamUpdate]) -> None:
        """Take one step. A window may be advanced part of the way; the engine then advances all to the end."""
        by_model = defaultdict(list)
        for update in updates:
            if update.settings.drift.enabled and (len(update.pairs) or len(update.scores)):
                by_model[update.key.model].append(update)
        found = [item for model, own in by_model.items() for item in self._observe_model(model, own)]
        for _, event in sorted(found, key=lambda item: (item[0], item[1].segment, item[1].signal, item[1].version)):
            self.episodes.add(event)
        while self.detectors.deepened:
            self.episodes.deepen(*self.detectors.deepened.popitem())
        for update in updates:
            scores = self.detectors.of["scores"].states.get(update.key)
            if scores and scores.firing and (fire := self.episodes.open_fire((*update.key, "scores"))):
                fire.psi = scores.peak or fire.psi

    def _observe_model(self, model: str, updates: list[StreamUpdate]) -> list[Found]:
        learned, causes = self.references.learn(model, updates), self._causes(model)
        if learned is None:
            return []
        by_key = {update.key: update for update in [*updates, *model_updates(updates, learned.mixed)]}
        found: list[Found] = []
        wholes: dict[str, tuple[StreamUpdate, float | Floats]] = {}
        # A stream that grows the reference goes before those that may inherit it in this step.
        grows = self.references.grows_with
        in_order = sorted(by_key.values(), key=lambda update: (not update.has_all_rows, not grows(update.key)))
        for update in giving_way(in_order):
            if update.has_all_rows:
                wholes[update.key.version] = update, own_budget(update, self.detectors.counters_of(update).budget)
            whole, budget = wholes[update.key.version]
            found += self.detectors.observe(
                update, learned, budget if whole is update else segment_budget(update, whole, budget)
            )

        blame = Blame(self.context, by_key, learned)
        for row, event in found:
            if event.kind == "fire":
                event.features = learned.causes_at(row) if learned.causes_at else causes
                if event.signal in FALLS:
                    blame.explain(event, row)
        return found

    def look(self, now: float, models: Container[str]) -> None:
        """Judge the cohorts, and bring the causes of open episodes up to date: some show only once labels come."""
        self.context.now = now
        names = {(model, segment) for model, segments in self.context.cohorts.keys.items() for segment in segments}
        names |= {(key[0], key[2]) for key in self.detectors.of["model-early"].states}  # Their cohorts may have gone.
        keys = [StreamKey(model, ALL_VERSIONS, segment) for model, segment in sorted(names)]
        keys = [key for key in keys if key.model in models and key[:1] in self.references.models.states]
        events = [event for key in giving_way(keys) for event in self.detectors.look(key)]
        for event in events:
            self.episodes.add(event)
            self._explain_by_latest_scores(event)
        for key in keys:
            if (early := self.early(key.model, key.segment)) and early.firing:
                self.episodes.deepen((*key, "early"), early.detector.deepest)
                self.episodes.blame((*key, "early"), early.detector.began_with)
        for episode in episodes_of(self.episodes.events()):
            if not episode.clear and (causes := self._causes(episode.fire.model)) not in ([], episode.fire.features):
                episode.fire.features = causes
                self.episodes.by_model.edit((episode.fire.model,))

    def _explain_by_latest_scores(self, fire: DriftEvent) -> None:
        """Young cohorts have too few labels to clear the model, but the scores can show that the mix is a suspect."""
        if fire.cause is None and fire.versions and fire.drop:
            key = StreamKey(fire.model, fire.versions[0], fire.segment)
            calibration, expected = self.references.own_calibration(key), self.status(key).expected_auc
            if calibration and expected is not None and calibration.drop_from_mix(expected) > fire.drop / 4:
                fire.cause = "either"

    def _causes(self, model: str) -> list[Cause]:
        return monitor.causes if (monitor := self.monitor(model)) else []

    def _first_scores(self, key: StreamKey) -> tuple[float, float] | None:
        names = [each.name for each in self._catalog.versions.values() if each.model == key.model]
        counters = self.detectors.counters.states
        timelines = [found.scores for name in names if (found := counters.get((key.model, name, key.segment)))]
        first = min((each.ticks.get(0, math.inf) for each in timelines), default=math.inf)
        span = max((each.last or -math.inf for each in timelines), default=-math.inf) - first
        return (first, sum(each.count for each in timelines) / span) if span > 0 else None

    def clear(self, model: str, now: float) -> None:
        """Close the model's episodes and forget its evidence. References and baselines stay."""
        self.detectors.reset(self.detectors.keys_of(model), SIGNALS, cleared_at=now)

    def configure(self, files: Mapping[str | None, Batch]) -> None:
        """The catalog has new settings. Called at every start and reload, mostly with nothing changed."""
        self.references.read_files(files)
        self.features.read_files(files)
        self.reference_rows.read_files(files)
        for (model,), state in sorted(self.references.models.states.items()):
            basis, settings = self.references.basis(model), self._catalog.settings.of(model)
            if basis != state.basis:
                self.start_anew(model, {}, keep_baselines=basis.spec == state.basis.spec and basis.enabled)
            self.references.complete_from_file(model)
            self.detectors.reset_stale(model)
            gone = [
                key
                for key in self.detectors.keys_of(model)
                if not basis.enabled or (key[1] == ALL_VERSIONS and not self._catalog.allows(model, key[2]))
            ]
            self.detectors.remove(gone)
            if settings.champion is not None:
                self.detectors.reset(self.detectors.keys_of(model), ["model-sequential"])

    def set_reference(self, model: str, batch: Batch | None, now: float = 0.0) -> None:
        """Take the reference from these pairs. Given None, go back to the config's, and learn score baselines anew."""
        uploaded = {} if batch is None else references_of(batch, self._catalog.settings.of(model))
        if batch is not None and not uploaded:
            log.warning("model %r: an uploaded reference lacks two usable pairs of each class, and is not used", model)
            return
        self.start_anew(model, uploaded, keep_baselines=bool(uploaded))
        self.features.upload(model, batch)
        self.reference_rows.upload(model, batch)
        self.detectors.reset_stale(model)
        self.references.warn(model, [segment for _, segment in self.references.segments.of_model(model) if uploaded])
        state = self.references.models.edit((model,))
        state.set_at = max(now, state.set_at + 0.001)
        if batch is None:
            state.cohorts_since = max(
                [0, *(each.last_scored for each in self._catalog.versions.values() if each.model == model)]
            )

    def drop(self, streams: Sequence[StreamKey], models: Sequence[str] = (), idle: bool = False) -> None:
        """Streams are gone from the catalog, perhaps for being `idle`. Of `models`, references and episodes go too."""
        watched = sorted(key for key in streams if key in self.detectors.counters.states)
        self.detectors.remove([*watched])
        self.references.drop(watched, idle)
        for model, segment in sorted({(key.model, key.segment) for key in watched}):
            if not self.references.status(model, segment) and not self.context.cohorts.of(model, segment):
                self.detectors.remove([(model, ALL_VERSIONS, segment)])
        for model in models:
            self.detectors.remove(self.detectors.keys_of(model))
            self.features.upload(model, None)
            self.reference_rows.upload(model, None)
            self.references.forget(model)
            self.episodes.by_model.remove((model,))

    def start_anew(self, model: str, uploaded: Mapping[str, Reference], keep_baselines: bool) -> None:
        self.references.start_anew(model, uploaded)
        if not keep_baselines:
            self.features.upload(model, None)
        self.detectors.reset(self.detectors.keys_of(model), OF_REFERENCE if keep_baselines else SIGNALS)
