"""`level`: a window's AUC is clearly under the reference."""

from aucsketch.drift.level import Level
from aucwatch.monitor.signals.kinds.protocol import Signal
from aucwatch.monitor.signals.records import Unarmed
from aucwatch.monitor.signals.step import Context, Found, Step
from aucwatch.monitor.stream import StreamKey


class LevelSignal(Signal[Level]):
    name, state_type = "level", Level

    def observe(self, state: Level | None, step: Step) -> tuple[Level | None, list[Found]]:
        update, stream, end = step.update, step.update.stream, step.counters.pairs.count
        if stream is None or not (runs := list(step.by_reference())):
            return state, []
        state, changes = state or Level(), []
        # The daemon has no window `all`, and `replay` is to say what the daemon would have done.
        bounded = [spec.name for spec in stream.settings.windows if spec.pairs or spec.seconds]
        windows = {name: stream.windows[name] for name in bounded} or stream.windows
        for rows, reference in runs:
            seen = step.pairs_before + rows.start
            while (seen := state.next_check(seen)) <= step.pairs_before + rows.stop:
                for name, window in windows.items():
                    if state.is_due(name, seen):
                        window.advance(stream.log.end - (end - seen), update.pair_moment.item(seen - end - 1))
                changes += state.check(seen, windows, reference, stream.settings.drift.min_drop)
        return state, [step.found(self.name, change) for change in changes]

    def why_unarmed(self, state: Level | None, key: StreamKey, context: Context) -> Unarmed | None:
        return context.references.why_incomplete(key, context.brief, needs_fit=False)
