"""Hand a model's references to another daemon, and carry on with another's."""

from collections.abc import Mapping, Sequence

from aucsketch.drift.scores import Scores
from aucwatch.monitor.signals.kinds import SIGNALS
from aucwatch.monitor.signals.kinds.early import EarlyState
from aucwatch.monitor.signals.references.basis import bare
from aucwatch.monitor.signals.references.shared import Finished, SharedReferences, unpack
from aucwatch.monitor.signals.references.state import PooledReference, ReferenceState
from aucwatch.monitor.signals.signals import OF_REFERENCE, Signals
from aucwatch.monitor.stream import ALL_VERSIONS


def shared_references(signals: Signals) -> dict[str, SharedReferences]:
    references, of, settings = signals.references, signals.detectors.of, signals.context.catalog.settings
    found = {
        model: SharedReferences(state.basis, state.set_at, {}, {}, labels=settings.of(model).labels)
        for (model,), state in references.models.states.items()
    }
    for (model, segment), state in references.segments.states.items():
        found[model].segments[segment] = _finished(state, segment)
        pooled = references.pooled.states.get((model, segment))
        found[model].pooled[segment] = pooled.reference if pooled and not pooled.learner else None
    for (model, version, segment), scores in of["scores"].states.items():
        if not (scores.baseline and scores.baseline.centres):  # Or it is the reference's.
            found[model].baselines[version, segment] = scores.baseline
    for model, segments in signals.context.cohorts.keys.items():
        for segment in segments if model in found and settings.of(model).watches_early else ():
            reference = early.detector.reference if (early := signals.early(model, segment)) else None
            found[model].early[segment] = reference if reference and reference.final else None
    return found


def _finished(state: ReferenceState, segment: str) -> Finished | None:
    if state.learning or state.origin == "file" or state.reference is None:
        return None
    # Segments can be thousands, and a record has room for little of each.
    return Finished(state.origin, bare(state.reference) if segment else state.reference, state.scale_of)


def take_over(signals: Signals, references: Mapping[str, bytes], rebuilt: Sequence[str]) -> list[str]:
    """Adopt another daemon's references, and name their models. The past signals of `rebuilt` models go."""
    own, detectors = shared_references(signals), signals.detectors
    adopted = []
    for model, data in references.items():
        if model in own and (shared := own[model].usable(unpack(data))) and own[model].lacks(shared):
            _adopt(signals, model, shared)
            adopted.append(model)
    for model in rebuilt:
        # `early` judges the cohorts afresh at its next look, so it loses none of its evidence.
        detectors.reset(detectors.keys_of(model), SIGNALS, cleared_at=0.0)
        signals.episodes.by_model.remove((model,))
    return adopted


def _adopt(signals: Signals, model: str, shared: SharedReferences) -> None:
    references, detectors, settings = signals.references, signals.detectors, signals.context.catalog.settings.of(model)
    finished = {segment: found for segment, found in shared.segments.items() if found}
    known = {key[1] for key in references.segments.of_model(model)}
    if shared.set_at > references.models.states[model,].set_at:
        uploaded = {segment: found.reference for segment, found in finished.items() if found.origin == "uploaded"}
        signals.start_anew(model, uploaded, keep_baselines=bool(uploaded))
        references.models.edit((model,)).set_at = shared.set_at
    for segment in sorted(known & finished.keys()):
        if (theirs := finished[segment]) != _finished(references.of(model, segment), segment):
            references.segments.put(
                (model, segment), ReferenceState(theirs.origin, theirs.reference, scale_of=theirs.scale_of)
            )
            references.pooled.remove((model, segment))
            detectors.reset([key for key in detectors.keys_of(model) if key[2] == segment], OF_REFERENCE)
    for segment in sorted(known & shared.pooled.keys()):
        if (state := PooledReference(None, [], shared.pooled[segment])) != references.pooled.states.get(
            (model, segment)
        ):
            references.pooled.put((model, segment), state)
            detectors.reset([(model, ALL_VERSIONS, segment)], ["model-sequential"])
    for segment, reference in shared.early.items():
        if reference and settings.watches_early and signals.context.cohorts.of(model, segment):
            early = signals.early(model, segment) or EarlyState()
            early.detector.adopt(reference)
            detectors.of["model-early"].put((model, ALL_VERSIONS, segment), early)
    for stream, baseline in shared.baselines.items() if settings.drift.scores else ():
        own = detectors.of["scores"].states.get(key := (model, *stream))
        if baseline and key in detectors.counters.states and not (own and own.baseline == baseline):
            detectors.reset([key], ["scores"])
            detectors.of["scores"].put(key, Scores.against(baseline, detectors.counters.states[key].scores.count))
    detectors.reset_stale(model)
