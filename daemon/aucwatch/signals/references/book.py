"""Every model's references: made from the config, uploaded, or learned from the pairs of each step."""

import logging
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from aucsketch.drift.reference import Reference
from aucwatch.events import Batch
from aucwatch.signals.changes import ChangeTracker, Key
from aucwatch.signals.records import ReferenceStatus
from aucwatch.signals.references.basis import Basis, ModelState, references_of
from aucwatch.signals.references.notices import reference_notices
from aucwatch.signals.references.state import ReferenceState
from aucwatch.signals.references.version import Term
from aucwatch.streams.catalog import Catalog
from aucwatch.streams.stream import StreamKey, StreamUpdate

log = logging.getLogger(__name__)


class References:
    def __init__(self, catalog: Catalog, saved: Mapping[str, bytes]) -> None:
        self._catalog = catalog
        self.files = ChangeTracker("file", dict[str, Reference], saved)
        self.models = ChangeTracker("model", ModelState, saved)
        self.segments = ChangeTracker("reference", ReferenceState, saved, ReferenceState.buffers)
        self._logged: dict[str, set[tuple[str, str]]] = {}
        """By model, each segment and warning that the log has had. This is no part of the state."""

    def names(self) -> list[Key]:
        return list(self.segments.states)

    def of(self, model: str, segment: str) -> ReferenceState:
        return self.segments.states.get((model, segment)) or ReferenceState()

    def auc(self, model: str, segment: str) -> float | None:
        return reference.auc if (reference := self.of(model, segment).reference) else None

    def status(self, model: str, segment: str) -> ReferenceStatus | None:
        state = self.segments.states.get((model, segment))
        return state.status(model, segment, self._catalog.settings.of(model)) if state else None

    def read_files(self, files: Mapping[str | None, Batch]) -> None:
        """See `Configure.reference_files`. If there are none, the files are taken to be as they were."""
        settings = self._catalog.settings
        for stale in list(self.files.states) if files else ():
            self.files.remove(stale)
        for owner, batch in files.items():
            key, of = ((), settings.defaults) if owner is None else ((owner,), settings.of(owner))
            self.files.put(key, references_of(batch, of))

    def basis(self, model: str) -> Basis:
        settings, files = self._catalog.settings, self.files.states
        from_file = files.get((model,) if model in settings.models or (model,) in files else (), {})
        return Basis.of(settings.of(model), from_file if settings.of(model).reference.file else {})

    def start_anew(self, model: str, uploaded: Mapping[str, Reference]) -> None:
        basis, known = self.basis(model), self.models.states.get((model,))
        states = basis.states(self._catalog.settings.of(model))
        if uploaded and basis.enabled:
            states = {segment: ReferenceState("uploaded", found) for segment, found in uploaded.items()}
        self.forget(model)
        for segment, state in states.items():
            self.segments.put((model, segment), state)
        self.models.put((model,), replace(known, basis=basis) if known and basis.enabled else ModelState(basis))

    def forget(self, model: str) -> None:
        self._logged.pop(model, None)
        self.models.remove((model,))
        for key in self.segments.of_model(model):
            self.segments.remove(key)

    def learn(self, model: str, updates: Sequence[StreamUpdate]) -> dict[str, int]:
        """Give a step's pairs to the learners. Returns the row at which a segment's reference became complete."""
        settings = self._catalog.settings.of(model)
        if (model,) not in self.models.states:
            self.start_anew(model, {})
        for update in updates:
            if (name := (model, update.stream.key.segment)) not in self.segments.states:
                self.segments.put(name, ReferenceState())
        full = [update for update in updates if update.stream.has_all_rows]
        learning = {
            u.stream.key.segment for u in full if len(u.pairs) and self.of(model, u.stream.key.segment).learning
        }

        terms = list(self.models.edit((model,)).source.terms({update.stream.key.version: update for update in full}))
        learned_at = {}
        for term in terms if settings.champion is None else [Term(settings.champion, 0, float("inf"))]:
            for update in updates:
                _, version, segment = update.stream.key
                if version == term.version and self.of(model, segment).learning:
                    start, stop = update.pair_order.searchsorted([term.start, term.stop])
                    if start < stop:
                        row = self.segments.edit((model, segment)).learn(update.pairs[start:stop], version, settings)
                        if row is not None:
                            learned_at[segment] = int(update.pair_order[start + row])
        self.warn(model, sorted(learning))
        return learned_at

    def drop(self, streams: Sequence[StreamKey], idle: bool) -> None:
        """These streams are gone from the catalog, perhaps for being `idle`."""
        live = {(key.model, key.segment) for key in self._catalog.streams} if streams else set()
        for key in streams:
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

    def warn(self, model: str, segments: Sequence[str]) -> None:
        """Log each warning once for a reference. Those about a file are logged when it is read."""
        settings, logged = self._catalog.settings.of(model), self._logged.setdefault(model, set())
        statuses = [self.of(model, segment).status(model, segment, settings) for segment in segments]
        for status in statuses:
            status.warnings = [warning for warning in status.warnings if (status.segment, warning) not in logged]
            logged.update((status.segment, warning) for warning in status.warnings)
        for notice in reference_notices(statuses, multiclass=settings.classes is not None):
            log.warning("model %r: %s", model, notice)
