"""What the engine calls: hand each step to the references and the detectors, and keep their state."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from aucsketch.arrays import Floats
from aucsketch.drift.reference import Reference
from aucsketch.drift.scores import Scores
from aucsketch.drift.thinned import Thinned
from aucwatch.events import Batch
from aucwatch.signals.blame import segment_drop, worst
from aucwatch.signals.history import History
from aucwatch.signals.notices import reference_notices
from aucwatch.signals.portable import Finished, Portable, unpack
from aucwatch.signals.records import DriftEvent, ReferenceStatus, SegmentDrop, Signal, StreamStatus
from aucwatch.signals.references import Basis, ModelState, has_all_rows, references_of, teach
from aucwatch.signals.sharing import own_budget, segment_budget
from aucwatch.signals.shelf import Shelf
from aucwatch.signals.standard import Standard
from aucwatch.signals.timeline import Timeline
from aucwatch.signals.watch import Found, Watch
from aucwatch.streams.catalog import Catalog
from aucwatch.streams.stream import StreamKey, StreamUpdate

log = logging.getLogger(__name__)

LABELLED: tuple[Signal, ...] = ("sequential", "level")
ALL: tuple[Signal, ...] = (*LABELLED, "scores")


class Signals:
    def __init__(self, catalog: Catalog, saved: Iterable[tuple[str, bytes]] = ()) -> None:
        """Start from everything that `changes` has handed out. The catalog has its settings and streams already."""
        stored = dict(saved)
        self._catalog = catalog
        self.keeps_every_episode = False
        self._files = Shelf("file", dict[str, Reference], stored)
        self._models = Shelf("model", ModelState, stored)
        self._standards = Shelf("reference", Standard, stored, _learner_samples)
        self._watches = Shelf("stream", Watch, stored, _baseline_samples)
        self._histories = Shelf("history", History, stored)
        self._last_number = max((number for number, _ in self._numbered()), default=0)
        self._logged: dict[str, set[tuple[str, str]]] = {}
        """By model, each segment and warning that the log has had. This is no part of the state."""

    def observe(self, updates: Sequence[StreamUpdate]) -> None:
        """Take one step's feeds. A window may be advanced part of the way; the engine then advances all to the end."""
        by_model = defaultdict(list)
        for update in updates:
            if update.stream.settings.drift.enabled and (len(update.pairs) or len(update.scores)):
                by_model[update.stream.key.model].append(update)
        found = [item for model, its_updates in by_model.items() for item in self._observe_model(model, its_updates)]
        found.sort(key=lambda item: (item[0], item[1].segment, item[1].signal))
        self._record(event for _, event in found)

    def configure(self, files: Mapping[str | None, Batch]) -> None:
        """The catalog has new settings. Called at every start and reload, mostly with nothing changed.

        `files` holds the pairs that `reference.file` gives each model, and under None those of every other model.
        If it is empty, the files are taken to be as they were.
        """
        settings = self._catalog.settings
        for stale in list(self._files.states) if files else ():
            self._files.remove(stale)
        for owner, batch in files.items():
            key, of = ((), settings.defaults) if owner is None else ((owner,), settings.of(owner))
            self._files.put(key, references_of(batch, of))
        for (model,), state in sorted(self._models.states.items()):
            basis = self._basis(model)
            if basis != state.basis:
                same_baseline = basis.spec == state.basis.spec and basis.enabled
                self._start_anew(model, {}, LABELLED if same_baseline else ALL)
            if not settings.of(model).drift.scores:
                self._reset(self._watches.of_model(model), ("scores",))
            for stream in () if basis.enabled else self._watches.of_model(model):
                self._watches.remove(stream)

    def set_reference(self, model: str, batch: Batch | None, now: float = 0.0) -> None:
        """Take the reference from these pairs. Given None, go back to the config's, and learn score baselines anew."""
        if batch is None:
            self._start_anew(model, {}, ALL)
        elif uploaded := references_of(batch, self._catalog.settings.of(model)):
            self._start_anew(model, uploaded, LABELLED)
            self._warn(model, [segment for _, segment in self._standards.of_model(model)])
        else:
            log.warning("model %r: an uploaded reference lacks two usable pairs of each class, and is not used", model)
            return
        state = self._models.edit((model,))
        state.set_at = max(now, state.set_at + 0.001)

    def portable(self) -> dict[str, Portable]:
        """Each model's references, for another daemon to carry on with."""
        found = {key[0]: Portable(state.basis, state.set_at, {}, {}) for key, state in self._models.states.items()}
        for (model, segment), standard in self._standards.states.items():
            reference = None if standard.learning or standard.origin == "file" else standard.reference
            found[model].segments[segment] = Finished(standard.origin, reference) if reference else None
        for (model, version, segment), watch in self._watches.states.items():
            if watch.scores:
                found[model].baselines[version, segment] = watch.scores.baseline
        return found

    def take_over(self, references: Mapping[str, bytes], rebuilt: Sequence[str]) -> None:
        """Adopt another daemon's references. What the signals of `rebuilt` models said of the past is wiped."""
        own = self.portable()
        for model, data in references.items():
            if model in own and own[model].lacks(shared := unpack(data)):
                self._adopt(model, shared)
        for model in rebuilt:
            self._reset(keys := self._watches.of_model(model), LABELLED)
            for key in keys:
                watch = self._watches.edit(key)
                if watch.scores and watch.scores.baseline:
                    watch.scores = Scores.against(watch.scores.baseline, watch.scored.count)
            self._histories.remove((model,))

    def drop(self, streams: Sequence[StreamKey], models: Sequence[str] = (), idle: bool = False) -> None:
        """Streams are gone from the catalog, perhaps for being `idle`. Of `models`, references and episodes go too."""
        watched = sorted(key for key in streams if key in self._watches.states)
        self._reset(watched, ALL)
        live = {(key.model, key.segment) for key in self._catalog.streams} if watched else set()
        for key in watched:
            self._watches.remove(key)
            version_stays = self._catalog.version(key.model, key.version) is not None
            if not version_stays:
                self._models.edit((key.model,)).teaching.forget(key.version)
            if standard := self._standards.states.get(name := (key.model, key.segment)):
                if standard.teacher == key.version:
                    self._standards.edit(name).start_over(None)
                # What a version taught outlives it, to judge the next. A segment takes its own reference along.
                segment_is_over = version_stays or (idle and key.segment)
                if name not in live and standard.origin == "learned" and (segment_is_over or standard.learning):
                    self._standards.remove(name)
        for model in models:
            self._logged.pop(model, None)
            for shelf in (self._models, self._standards, self._histories):
                for its_key in shelf.of_model(model):
                    shelf.remove(its_key)

    def changes(self) -> dict[str, bytes | None]:
        """The state that changed since the last call, by name. None deletes."""
        shelves = (self._files, self._models, self._standards, self._watches, self._histories)
        return {name: data for shelf in shelves for name, data in shelf.changes()}

    def reference_auc(self, model: str, segment: str) -> float | None:
        standard = self._standards.states.get((model, segment))
        return standard.reference.auc if standard and standard.reference else None

    def reference_status(self, model: str, segment: str) -> ReferenceStatus | None:
        standard = self._standards.states.get((model, segment))
        return standard.status(model, segment, self._catalog.settings.of(model)) if standard else None

    def references(self) -> list[ReferenceStatus]:
        settings, standards = self._catalog.settings, self._standards.states
        return [standards[key].status(key[0], key[1], settings.of(key[0])) for key in sorted(standards)]

    def status(self, stream: StreamKey) -> StreamStatus:
        watch, standard = self._watches.states.get(stream), self._standards.states.get((stream.model, stream.segment))
        watching: list[Signal] = []
        if standard and standard.reference:
            watching += LABELLED if standard.reference.fit else ["level"]
        if watch and watch.scores and watch.scores.baseline:
            watching.append("scores")
        firing = {signal: watch is not None and watch.firing(signal) for signal in watching}
        return StreamStatus(firing, watch.scores.psi if watch and watch.scores else None)

    def history(self) -> list[DriftEvent]:
        """Oldest first."""
        return [event for _, event in sorted(self._numbered(), key=lambda item: item[0])]

    def _observe_model(self, model: str, updates: list[StreamUpdate]) -> Iterator[Found]:
        settings = self._catalog.settings.of(model)
        if (model,) not in self._models.states:
            self._start_anew(model, {}, ())
        for update in updates:
            if (key := update.stream.key) not in self._watches.states:
                # The stream has a past if its signals were off until now.
                past = update.stream.log.end - len(update.pairs)
                self._watches.put(key, Watch(Timeline(past), Timeline(past)))
            if (model, key.segment) not in self._standards.states:
                self._standards.put((model, key.segment), Standard())
        standards = {
            update.stream.key.segment: self._standards.states[model, update.stream.key.segment] for update in updates
        }

        paired = {update.stream.key.segment for update in updates if has_all_rows(update) and len(update.pairs)}
        learning = sorted(segment for segment in paired if standards[segment].learning)
        learned_at: dict[str, int] = {}
        for segment, row in teach(self._models.edit((model,)), standards, updates, settings):
            self._standards.edit((model, segment))
            if row is not None:
                learned_at[segment] = row
        if learning:
            self._warn(model, learning)

        found: list[Found] = []
        wholes: dict[str, tuple[StreamUpdate, float | Floats]] = {}
        for update in sorted(updates, key=has_all_rows, reverse=True):
            _, version, segment = key = update.stream.key
            watch = self._watches.edit(key)
            if has_all_rows(update):
                wholes[version] = (update, budget := own_budget(update, watch))
            else:
                budget = segment_budget(update, *wholes[version])
            found += watch.observe(update, standards[segment], learned_at.get(segment, -1), budget)
        for row, event in found:
            if event.drop is not None and not event.segment and settings.segments:
                event.segments = self._blame(event, row, {update.stream.key: update for update in updates}, learned_at)
            yield row, event

    def _warn(self, model: str, segments: Sequence[str]) -> None:
        """Log each warning once for a reference. Those about a file are logged when it is read."""
        settings, logged = self._catalog.settings.of(model), self._logged.setdefault(model, set())
        statuses = [self._standards.states[model, segment].status(model, segment, settings) for segment in segments]
        for status in statuses:
            status.warnings = [warning for warning in status.warnings if (status.segment, warning) not in logged]
            logged.update((status.segment, warning) for warning in status.warnings)
        for notice in reference_notices(statuses, multiclass=settings.classes is not None):
            log.warning("model %r: %s", model, notice)

    def _blame(
        self, fire: DriftEvent, row: int, updates: Mapping[StreamKey, StreamUpdate], learned_at: Mapping[str, int]
    ) -> list[SegmentDrop]:
        whole = updates[StreamKey(fire.model, fire.version, "")]
        now = whole.pair_moment.item(whole.pair_order.searchsorted(row))
        # A segment's pairs since the onset are taken to be the same share of all its pairs as the whole stream's are.
        share = 1 - ((fire.onset_event or 1) - 1) / fire.event
        drops = []
        for key, stream in self._catalog.streams.items():
            if key[:2] == (fire.model, fire.version) and key.segment and (watch := self._watches.states.get(key)):
                later = int((updates[key].pair_order > row).sum()) if key in updates else 0
                standard = self._standards.states.get((key.model, key.segment))
                reference = standard.reference if standard and learned_at.get(key.segment, -1) <= row else None
                recent = round(share * (watch.pairs.count - later))
                drops.append(segment_drop(stream, stream.log.end - later, recent, now, reference))
        return worst(drops)

    def _adopt(self, model: str, shared: Portable) -> None:
        finished = {segment: found for segment, found in shared.segments.items() if found}
        known = {key[1] for key in self._standards.of_model(model)}
        if shared.set_at > self._models.states[model,].set_at:
            uploaded = {segment: found.reference for segment, found in finished.items() if found.origin == "uploaded"}
            self._start_anew(model, uploaded, LABELLED if uploaded else ALL)
            self._models.edit((model,)).set_at = shared.set_at
        for segment in sorted(known & finished.keys()):
            standard = Standard(finished[segment].origin, finished[segment].reference)
            if standard != self._standards.states.get((model, segment)):
                self._standards.put((model, segment), standard)
                self._reset([key for key in self._watches.of_model(model) if key[2] == segment], LABELLED)
        for stream, baseline in shared.baselines.items() if self._catalog.settings.of(model).drift.scores else ():
            watch = self._watches.states.get(name := (model, *stream))
            if watch and baseline and not (watch.scores and watch.scores.baseline == baseline):
                self._reset([name], ("scores",))
                watch.scores = Scores.against(baseline, watch.scored.count)

    def _basis(self, model: str) -> Basis:
        settings, files = self._catalog.settings, self._files.states
        from_file = files.get((model,) if model in settings.models or (model,) in files else (), {})
        return Basis.of(settings.of(model), from_file if settings.of(model).reference.file else {})

    def _start_anew(self, model: str, uploaded: Mapping[str, Reference], signals: tuple[Signal, ...]) -> None:
        settings, basis = self._catalog.settings.of(model), self._basis(model)
        standards = basis.standards(settings)
        self._logged.pop(model, None)
        if uploaded and basis.enabled:
            standards = {name: Standard("uploaded", found) for name, found in uploaded.items()}
        for key in self._standards.of_model(model):
            self._standards.remove(key)
        for segment, standard in standards.items():
            self._standards.put((model, segment), standard)
        known = self._models.states.get((model,))
        self._models.put((model,), replace(known, basis=basis) if known and basis.enabled else ModelState(basis))
        self._reset(self._watches.of_model(model), signals)

    def _reset(self, keys: Sequence[tuple[str, ...]], signals: tuple[Signal, ...]) -> None:
        for key in keys:
            self._record(self._watches.edit(key).reset(StreamKey(*key), signals))

    def _record(self, events: Iterable[DriftEvent]) -> None:
        for event in events:
            if (event.model,) not in self._histories.states:
                self._histories.put((event.model,), History())
            self._last_number += 1
            self._histories.edit((event.model,)).add(self._last_number, event, self.keeps_every_episode)

    def _numbered(self) -> list[tuple[int, DriftEvent]]:
        return [item for history in self._histories.states.values() for item in history.whole + history.segments]


def _learner_samples(standard: Standard) -> list[Thinned]:
    return [standard.learner.positive, standard.learner.negative] if standard.learner else []


def _baseline_samples(watch: Watch) -> list[Thinned]:
    return [watch.scores.sample.runs] if watch.scores else []
