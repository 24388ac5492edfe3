"""`scores`: the distribution of the scores has shifted."""

from aucsketch.drift.change import Change
from aucsketch.drift.scores import Scores
from aucwatch.config.model import ModelSettings
from aucwatch.signals.changes import Buffer
from aucwatch.signals.kinds.protocol import Signal, Step
from aucwatch.signals.references.state import ReferenceState, goal_of


class ScoresSignal(Signal[Scores]):
    name, state_type, counts_scores, needs_reference = "scores", Scores, True, False

    def observe(self, state: Scores | None, step: Step) -> tuple[Scores, list[Change]]:
        state, update = state or Scores(seen=step.before), step.update
        return state, state.update(update.scores, update.score_time, goal_of(update.stream.settings.reference))

    def why_unarmed(self, state: Scores | None, reference: ReferenceState, settings: ModelSettings) -> str | None:
        return None if state and state.baseline else "the baseline of its scores is still being learned"

    def enabled(self, settings: ModelSettings) -> bool:
        return settings.drift.scores

    def buffers(self, state: Scores) -> list[Buffer]:
        return [(state.sample.runs, "packed")]
