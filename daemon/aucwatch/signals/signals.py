"""What the engine calls: pass each step and each command on to the references and the detectors."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from aucsketch.arrays import Floats
from aucsketch.drift.reference import Reference
from aucsketch.drift.scores import Baseline, Scores
from aucwatch.events import Batch
from aucwatch.signals.blame import fallen_segments
from aucwatch.signals.budget import own_budget, segment_budget
from aucwatch.signals.changes import ChangeTracker, Key
from aucwatch.signals.detectors import Detectors, Found
from aucwatch.signals.episodes import EpisodeLog
from aucwatch.signals.kinds import SIGNALS
from aucwatch.signals.records import StreamStatus
from aucwatch.signals.references.basis import references_of
from aucwatch.signals.references.book import References
from aucwatch.signals.references.shared import Finished, SharedReferences, unpack
from aucwatch.signals.references.state import ReferenceState
from aucwatch.streams.catalog import Catalog
from aucwatch.streams.stream import StreamKey, StreamUpdate

log = logging.getLogger(__name__)

_OF_REFERENCE = [name for name, signal in SIGNALS.items() if signal.needs_reference]


class Signals:
    def __init__(self, catalog: Catalog, saved: Iterable[tuple[str, bytes]] = ()) -> None:
        """Start from everything that `changes` has handed out. The catalog has its settings and streams already."""
        stored, self._catalog = dict(saved), catalog
        self.references, self.episodes = References(catalog, stored), EpisodeLog(stored)
        self.detectors = Detectors(stored, self.episodes)
        self._streams_of = self.detectors.counters.of_model

    def changes(self) -> dict[str, bytes | None]:
        """The state that changed since the last call, by name. None deletes."""
        references, detectors = self.references, self.detectors
        trackers: list[ChangeTracker[Any]] = [references.files, references.models, references.segments]
        trackers += [self.episodes.by_model, detectors.counters, *detectors.of.values()]
        return {name: data for tracker in trackers for name, data in tracker.changes()}

    def status(self, key: StreamKey) -> StreamStatus:
        reference = self.references.of(key.model, key.segment)
        return self.detectors.status(key, reference, self._catalog.settings.of(key.model))

    def observe(self, updates: Sequence[StreamUpdate]) -> None:
        """Take one step. A window may be advanced part of the way; the engine then advances all to the end."""
        by_model = defaultdict(list)
        for update in updates:
            if update.stream.settings.drift.enabled and (len(update.pairs) or len(update.scores)):
                by_model[update.stream.key.model].append(update)
        found = [item for model, own in by_model.items() for item in self._observe_model(model, own)]
        for _, event in sorted(found, key=lambda item: (item[0], item[1].segment, item[1].signal)):
            self.episodes.add(event)

    def _observe_model(self, model: str, updates: list[StreamUpdate]) -> Iterator[Found]:
        learned_at = self.references.learn(model, updates)
        found: list[Found] = []
        wholes: dict[str, tuple[StreamUpdate, float | Floats]] = {}
        for update in sorted(updates, key=lambda update: not update.stream.has_all_rows):
            _, version, segment = update.stream.key
            if update.stream.has_all_rows:
                wholes[version] = (update, budget := own_budget(update, self.detectors.counters_of(update).budget))
            else:
                budget = segment_budget(update, *wholes[version])
            found += self.detectors.observe(
                update, self.references.of(model, segment), learned_at.get(segment, -1), budget
            )
        for row, event in found:
            if event.drop is not None and not event.segment and self._catalog.settings.of(model).segments:
                segments = [
                    (stream, counters.pairs.count, self.references.of(model, key.segment).reference)
                    for key, stream in self._catalog.streams.items()
                    if key[:2] == (model, event.version) and key.segment
                    if (counters := self.detectors.counters.states.get(key))
                ]
                event.segments = fallen_segments(event, row, segments, updates, learned_at)
            yield row, event

    def configure(self, files: Mapping[str | None, Batch]) -> None:
        """The catalog has new settings. Called at every start and reload, mostly with nothing changed."""
        self.references.read_files(files)
        for (model,), state in sorted(self.references.models.states.items()):
            basis, settings = self.references.basis(model), self._catalog.settings.of(model)
            if basis != state.basis:
                self._start_anew(model, {}, keep_baselines=basis.spec == state.basis.spec and basis.enabled)
            off = [name for name, signal in SIGNALS.items() if not signal.enabled(settings)]
            self.detectors.reset(self._streams_of(model) if off else (), off)
            if not basis.enabled:
                self.detectors.remove(self._streams_of(model))

    def set_reference(self, model: str, batch: Batch | None, now: float = 0.0) -> None:
        """Take the reference from these pairs. Given None, go back to the config's, and learn score baselines anew."""
        uploaded = {} if batch is None else references_of(batch, self._catalog.settings.of(model))
        if batch is not None and not uploaded:
            log.warning("model %r: an uploaded reference lacks two usable pairs of each class, and is not used", model)
            return
        self._start_anew(model, uploaded, keep_baselines=bool(uploaded))
        self.references.warn(model, [segment for _, segment in self.references.segments.of_model(model) if uploaded])
        state = self.references.models.edit((model,))
        state.set_at = max(now, state.set_at + 0.001)

    def drop(self, streams: Sequence[StreamKey], models: Sequence[str] = (), idle: bool = False) -> None:
        """Streams are gone from the catalog, perhaps for being `idle`. Of `models`, references and episodes go too."""
        watched = sorted(key for key in streams if key in self.detectors.counters.states)
        self.detectors.remove([*watched])
        self.references.drop(watched, idle)
        for model in models:
            self.references.forget(model)
            self.episodes.by_model.remove((model,))

    def shared(self) -> dict[str, SharedReferences]:
        """Each model's references, for another daemon to carry on with."""
        models = self.references.models.states
        found = {key[0]: SharedReferences(state.basis, state.set_at, {}, {}) for key, state in models.items()}
        for (model, segment), state in self.references.segments.states.items():
            reference = None if state.learning or state.origin == "file" else state.reference
            found[model].segments[segment] = Finished(state.origin, reference) if reference else None
        for (model, version, segment), scores in self.detectors.of["scores"].states.items():
            found[model].baselines[version, segment] = scores.baseline
        return found

    def take_over(self, references: Mapping[str, bytes], rebuilt: Sequence[str]) -> None:
        """Adopt another daemon's references. What the signals of `rebuilt` models said of the past is wiped."""
        own, scores = self.shared(), self.detectors.of["scores"]
        for model, data in references.items():
            if model in own and own[model].lacks(shared := unpack(data)):
                self._adopt(model, shared)
        for model in rebuilt:
            self.detectors.reset(self._streams_of(model), _OF_REFERENCE)
            for key in scores.of_model(model):
                if baseline := scores.states[key].baseline:
                    self._watch_scores(key, baseline)
            self.episodes.by_model.remove((model,))

    def _adopt(self, model: str, shared: SharedReferences) -> None:
        finished = {segment: found for segment, found in shared.segments.items() if found}
        known = {key[1] for key in self.references.segments.of_model(model)}
        if shared.set_at > self.references.models.states[model,].set_at:
            uploaded = {segment: found.reference for segment, found in finished.items() if found.origin == "uploaded"}
            self._start_anew(model, uploaded, keep_baselines=bool(uploaded))
            self.references.models.edit((model,)).set_at = shared.set_at
        for segment in sorted(known & finished.keys()):
            state = ReferenceState(finished[segment].origin, finished[segment].reference)
            if state != self.references.of(model, segment):
                self.references.segments.put((model, segment), state)
                self.detectors.reset([key for key in self._streams_of(model) if key[2] == segment], _OF_REFERENCE)
        for stream, baseline in shared.baselines.items() if self._catalog.settings.of(model).drift.scores else ():
            own = self.detectors.of["scores"].states.get(key := (model, *stream))
            if baseline and key in self.detectors.counters.states and not (own and own.baseline == baseline):
                self._watch_scores(key, baseline)

    def _watch_scores(self, key: Key, baseline: Baseline) -> None:
        self.detectors.reset([key], ["scores"])
        self.detectors.of["scores"].put(key, Scores.against(baseline, self.detectors.counters.states[key].scores.count))

    def _start_anew(self, model: str, uploaded: Mapping[str, Reference], keep_baselines: bool) -> None:
        self.references.start_anew(model, uploaded)
        self.detectors.reset(self._streams_of(model), _OF_REFERENCE if keep_baselines else SIGNALS)
