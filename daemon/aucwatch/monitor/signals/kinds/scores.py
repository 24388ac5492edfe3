"""`scores`: the distribution of the scores has shifted."""

from aucsketch.drift.scores import BLOCK, SPAN, Baseline, Scores
from aucwatch.config.model import ModelSettings
from aucwatch.monitor.changes import Buffer
from aucwatch.monitor.signals.kinds.protocol import Signal
from aucwatch.monitor.signals.records import Unarmed
from aucwatch.monitor.signals.references.state import goal_of
from aucwatch.monitor.signals.step import Context, Counters, Found, Step
from aucwatch.monitor.stream import StreamKey


class ScoresSignal(Signal[Scores]):
    name, state_type, counts_scores, needs_reference = "scores", Scores, True, False

    def enabled(self, key: StreamKey, settings: ModelSettings) -> bool:
        return settings.drift.scores

    def observe(self, state: Scores | None, step: Step) -> tuple[Scores | None, list[Found]]:
        update, settings = step.update, step.update.settings
        if not len(update.scores):
            return state, []
        if state is None:
            given = _given(update.key, step.context)
            state = Scores.against(given, step.scores_before) if given else Scores(seen=step.scores_before)
        changes = state.update(update.scores, update.score_time, goal_of(settings.reference), settings.drift.psi)
        found = [step.found(self.name, change, counts_scores=True) for change in changes]
        for _, event in found:
            event.drop, event.psi = None, event.drop
        return state, found

    def why_unarmed(self, state: Scores | None, key: StreamKey, context: Context) -> Unarmed | None:
        if state and state.baseline:
            return None
        reason, goal = (
            "the baseline of its scores is being learned",
            goal_of(context.catalog.settings.of(key.model).reference),
        )
        if state is None or state.first_time is None or not state.seconds:
            return Unarmed(reason)
        by_count = state.seconds * max(goal.pairs, SPAN * BLOCK) / state.learned
        return Unarmed.until(reason, state.first_time + max(goal.seconds, by_count))

    def is_stale(self, state: Scores, key: StreamKey, context: Context) -> bool:
        own = state.baseline is None or state.baseline.centres is None
        return (None if own else state.baseline) != _given(key, context)

    def cleared(self, state: Scores, counters: Counters, now: float) -> Scores:
        return Scores.against(state.baseline, state.seen) if state.baseline else state

    def buffers(self, state: Scores) -> list[Buffer]:
        return [(state.sample.runs, "packed")]


def _given(key: StreamKey, context: Context) -> Baseline | None:
    """The reference's baseline, if this stream is to be compared with it."""
    choice = context.catalog.settings.of(key.model).drift.scores_baseline
    reference = context.references.of(key.model, key.segment).reference
    if reference is None or choice == "own" or (choice == "auto" and not context.references.fits_scale(key)):
        return None
    return reference.baseline
