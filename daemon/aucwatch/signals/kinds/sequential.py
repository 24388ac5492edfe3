"""`sequential`: evidence builds up that the AUC is under the reference."""

from aucsketch.drift.change import Change
from aucsketch.drift.sequential import Sequential
from aucwatch.config.model import ModelSettings
from aucwatch.signals.kinds.protocol import Signal, Step
from aucwatch.signals.references.state import ReferenceState


class SequentialSignal(Signal[Sequential]):
    name, state_type = "sequential", Sequential

    def observe(self, state: Sequential | None, step: Step) -> tuple[Sequential | None, list[Change]]:
        pairs, reference = step.update.pairs[step.early :], step.reference.reference
        if not len(pairs) or reference is None or reference.fit is None:
            return state, []
        state, drift = state or Sequential(seen=step.before + step.early), step.update.stream.settings.drift
        budget = step.budget if isinstance(step.budget, float | int) else step.budget[step.early :]
        return state, state.update(pairs.score, pairs.label, reference.fit, drift.min_drop, budget, drift.dependence)

    def why_unarmed(self, state: Sequential | None, reference: ReferenceState, settings: ModelSettings) -> str | None:
        if reference.learning:
            return "the reference is still being learned"
        return None if reference.reference and reference.reference.fit else "the reference is too small"
