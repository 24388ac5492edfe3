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
        standing = step.context.references.of(update.key.model, update.key.segment)
        learned_at = -1 if standing.origin == "stated" else step.learned.reference.get(update.key.segment, -1)
        seen = step.pairs_before + step.pairs_through(learned_at)
        if standing.reference is None or stream is None or seen == end:
            return state, []
        state, changes = state or Level(), []
        # The daemon has no window `all`, and `replay` is to say what the daemon would have done.
        bounded = [spec.name for spec in stream.settings.windows if spec.pairs or spec.seconds]
        windows = {name: stream.windows[name] for name in bounded} or stream.windows
        while (seen := state.next_check(seen)) <= end:
            for name, window in windows.items():
                if state.is_due(name, seen):
                    window.advance(stream.log.end - (end - seen), update.pair_moment.item(seen - end - 1))
            changes += state.check(seen, windows, standing.reference, stream.settings.drift.min_drop)
        return state, [step.found(self.name, change) for change in changes]

    def why_unarmed(self, state: Level | None, key: StreamKey, context: Context) -> Unarmed | None:
        return context.references.why_incomplete(key, context.now, needs_fit=False)
