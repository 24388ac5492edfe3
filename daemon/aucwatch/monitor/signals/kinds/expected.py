"""`expected`: the scores alone foretell a lower AUC. It is blind to a change in what a score means."""

from aucsketch.drift.expected import Expected
from aucwatch.config.model import ModelSettings
from aucwatch.monitor.signals.kinds.protocol import Signal
from aucwatch.monitor.signals.records import Unarmed
from aucwatch.monitor.signals.step import Context, Found, Step
from aucwatch.monitor.stream import StreamKey


class ExpectedSignal(Signal[Expected]):
    name, state_type, counts_scores = "expected", Expected, True

    def enabled(self, key: StreamKey, settings: ModelSettings) -> bool:
        return settings.drift.expected

    def observe(self, state: Expected | None, step: Step) -> tuple[Expected | None, list[Found]]:
        update, found = step.update, []
        calibrations = step.context.references.calibrations(update.key, step.learned)
        starts = update.score_order.searchsorted([each.since for each in calibrations], "right").tolist()
        for each, start, stop in zip(calibrations, starts, [*starts[1:], len(update.scores)], strict=False):
            if start < stop:
                state = state or Expected()
                state.seen = step.scores_before + start
                for change in state.update(update.scores[start:stop], each.calibration, update.settings.drift.min_drop):
                    found.append(step.found(self.name, change, counts_scores=True))
        return state, found

    def why_unarmed(self, state: Expected | None, key: StreamKey, context: Context) -> Unarmed | None:
        if context.references.calibrations(key):
            return None if state and state.drop is not None else Unarmed("it needs a few thousand more scores")
        unlearned = context.references.why_incomplete(key, context.brief, needs_fit=False, drafts=False)
        return unlearned or Unarmed("what this version's scores mean is being learned from its first pairs")
