"""`features`: one of the model's inputs is not what it was."""

from copy import deepcopy

from msgspec import Struct

from aucsketch.features.binning import SAMPLE
from aucsketch.features.monitor import Check, Features, Rows
from aucwatch.config.model import ModelSettings
from aucwatch.monitor.signals.kinds.protocol import Signal
from aucwatch.monitor.signals.records import Unarmed
from aucwatch.monitor.signals.references.state import goal_of
from aucwatch.monitor.signals.step import Context, Counters, Found, Step
from aucwatch.monitor.stream import StreamKey


class FeaturesState(Struct):
    generation: int
    monitor: Features

    @property
    def firing(self) -> bool:
        return self.monitor.firing


def features_segment(settings: ModelSettings) -> str:
    """That of a stream which has all of a version's rows."""
    return "" if settings.classes is None else f"class={settings.classes[0]}"


class FeaturesSignal(Signal[FeaturesState]):
    name, state_type, counts_scores, needs_reference = "features", FeaturesState, True, False

    def enabled(self, key: StreamKey, settings: ModelSettings) -> bool:
        return bool(settings.features) and key.segment == features_segment(settings)

    def observe(self, state: FeaturesState | None, step: Step) -> tuple[FeaturesState | None, list[Found]]:
        update, settings = step.update, step.update.settings
        if (reference := step.context.features.of(update.key.model)) is None:
            return state, []
        state = state or FeaturesState(reference.generation, deepcopy(reference.monitor))
        state.monitor.seen = step.scores_before
        predictions = Rows(
            reference.codes(update.score_features, len(update.scores)), update.score_time, update.score_order
        )
        pairs = None
        if settings.classes is None:
            codes = reference.codes(update.pair_features, len(update.pairs))
            pairs = Rows(codes, update.pairs.prediction_time, update.pair_order, update.pairs.label)
        outcome = state.monitor.update(predictions, pairs, goal_of(settings.reference))
        step.learned.causes_at = outcome.causes_at
        return state, [step.found(self.name, change, True, row) for row, change in outcome.changes]

    def why_unarmed(self, state: FeaturesState | None, key: StreamKey, context: Context) -> Unarmed | None:
        reference, goal = context.features.of(key.model), goal_of(context.catalog.settings.of(key.model).reference)
        if reference is None:
            return Unarmed(f"the features' bins are being learned from the first {SAMPLE:,} predictions")
        monitor = state.monitor if state else reference.monitor
        if not (reason := monitor.waiting_for(goal)):
            return None
        cutter, progress = monitor.predictions.cutter, monitor.progress(goal)
        known = cutter.first_time is not None and progress and cutter.seconds
        return Unarmed.until(reason, (cutter.first_time or 0) + cutter.seconds / progress if known else None)

    def is_stale(self, state: FeaturesState, key: StreamKey, context: Context) -> bool:
        return (reference := context.features.of(key.model)) is None or reference.generation != state.generation

    def cleared(self, state: FeaturesState, counters: Counters, now: float) -> FeaturesState:
        state.monitor.unlabelled, state.monitor.labelled, state.monitor.causes = Check(), Check(), []
        return state
