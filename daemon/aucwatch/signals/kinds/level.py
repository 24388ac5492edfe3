"""`level`: a window's AUC is clearly under the reference."""

from aucsketch.drift.change import Change
from aucsketch.drift.level import Level
from aucwatch.config.model import ModelSettings
from aucwatch.signals.kinds.protocol import Signal, Step
from aucwatch.signals.references.state import ReferenceState


class LevelSignal(Signal[Level]):
    name, state_type = "level", Level

    def observe(self, state: Level | None, step: Step) -> tuple[Level | None, list[Change]]:
        update, stream, reference = step.update, step.update.stream, step.reference.reference
        seen, end = step.before + step.early * (step.reference.origin != "stated"), step.before + len(update.pairs)
        if reference is None or seen == end:
            return state, []
        state, changes = state or Level(), []
        # The daemon has no window `all`, and `replay` is to say what the daemon would have done.
        bounded = [spec.name for spec in stream.settings.windows if spec.pairs or spec.seconds]
        windows = {name: stream.windows[name] for name in bounded} or stream.windows
        while (seen := state.next_check(seen)) <= end:
            for name, window in windows.items():
                if state.is_due(name, seen):
                    window.advance(stream.log.end - (end - seen), update.pair_moment.item(seen - end - 1))
            changes += state.check(seen, windows, reference, stream.settings.drift.min_drop)
        return state, changes

    def why_unarmed(self, state: Level | None, reference: ReferenceState, settings: ModelSettings) -> str | None:
        return None if reference.reference else "the reference is still being learned"
