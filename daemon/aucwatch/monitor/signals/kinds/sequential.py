"""`sequential`: evidence builds up that the AUC is under the reference, in one version or in all together."""

from functools import partial

from aucsketch.drift.fit import Fit
from aucsketch.drift.pooled import PooledSequential
from aucsketch.drift.sequential import Sequential
from aucwatch.monitor.signals.kinds.protocol import Signal
from aucwatch.monitor.signals.records import Unarmed
from aucwatch.monitor.signals.step import Context, Found, Step
from aucwatch.monitor.stream import StreamKey


class SequentialSignal(Signal[Sequential]):
    name, state_type = "sequential", Sequential

    def observe(self, state: Sequential | None, step: Step) -> tuple[Sequential | None, list[Found]]:
        (model, _, segment), drift = step.update.key, step.update.settings.drift
        reference = step.context.references.of(model, segment).reference
        skipped = step.pairs_through(step.learned.reference.get(segment, -1))
        pairs = step.update.pairs[skipped:] if skipped else step.update.pairs
        if not len(pairs) or reference is None or reference.fit is None:
            return state, []
        state, budget = state or Sequential(seen=step.pairs_before + skipped), step.budget_after(skipped)
        state.grown = state.grown or _inherited(step, skipped)
        changes = state.update(
            pairs.score, pairs.label, reference.fit, drift.min_drop, budget, drift.dependence, partial(_pass_on, step)
        )
        return state, [step.found(self.name, change) for change in changes]

    def why_unarmed(self, state: Sequential | None, key: StreamKey, context: Context) -> Unarmed | None:
        return context.references.why_incomplete(key, context.now, needs_fit=True)


class ModelSequentialSignal(Signal[PooledSequential]):
    """It begins once a second version releases pairs. Until then, the one version's own signal stands for the model."""

    name, state_type = "sequential", PooledSequential

    def observe(self, state: PooledSequential | None, step: Step) -> tuple[PooledSequential | None, list[Found]]:
        update, drift, learned = step.update, step.update.settings.drift, step.learned
        reference, learned_at = step.context.references.of_model(update.key.model, update.key.segment, learned)
        skipped = step.pairs_through(max(learned_at, learned.mixed - 1))
        if not len(pairs := update.pairs[skipped:]) or reference is None or reference.fit is None:
            return state, []
        state, budget = (
            state or PooledSequential(Sequential(seen=step.pairs_before + skipped)),
            step.budget_after(skipped),
        )
        state.detector.grown = state.detector.grown or _inherited(step, skipped)
        version, found = update.version if isinstance(update.version, int) else update.version[skipped:], []
        for change, serial in state.update(
            pairs.score, pairs.label, version, reference.fit, drift.min_drop, budget, drift.dependence
        ):
            found.append(step.found(self.name, change))
            if blamed := step.context.catalog.versions.get(serial or 0):
                found[-1][1].versions = [blamed.name]
        return state, found

    def why_unarmed(self, state: PooledSequential | None, key: StreamKey, context: Context) -> Unarmed | None:
        return context.absent_champion(key.model) or context.references.why_incomplete(key, context.now, needs_fit=True)


def _inherited(step: Step, skipped: int) -> Fit | None:
    return step.context.references.growing(step.update.key, step.update.pair_order.item(skipped), step.learned)


def _pass_on(step: Step, event: int, grown: Fit) -> None:
    if (references := step.context.references).grows_with(key := step.update.key):
        references.grow(key, grown, step.update.pair_order.item(event - step.pairs_before - 1), step.learned)
