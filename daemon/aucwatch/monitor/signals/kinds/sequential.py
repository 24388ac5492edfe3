"""`sequential`: evidence builds up that the AUC is under the reference, in one version or in all together."""

from functools import partial

from aucsketch.drift.fit import Fit
from aucsketch.drift.pooled import PooledSequential
from aucsketch.drift.reference import Reference
from aucsketch.drift.sequential import Sequential
from aucwatch.monitor.signals.kinds.protocol import Signal
from aucwatch.monitor.signals.records import Unarmed
from aucwatch.monitor.signals.step import Context, Found, Step
from aucwatch.monitor.stream import StreamKey


class SequentialSignal(Signal[Sequential]):
    name, state_type = "sequential", Sequential

    def observe(self, state: Sequential | None, step: Step) -> tuple[Sequential | None, list[Found]]:
        pairs, drift, changes = step.update.pairs, step.update.settings.drift, []
        for rows, reference in step.by_reference():
            if fit := reference.fit:
                state = state or Sequential(seen=step.pairs_before + rows.start)
                state.grown = state.grown or _inherited(step, rows, reference)
                score, label, budget = pairs.score[rows], pairs.label[rows], step.budget_of(rows)
                changes += state.update(
                    score, label, fit, drift.min_drop, budget, drift.dependence, partial(_pass_on, step)
                )
        return state, [step.found(self.name, change) for change in changes]

    def why_unarmed(self, state: Sequential | None, key: StreamKey, context: Context) -> Unarmed | None:
        return context.references.why_incomplete(key, context.brief, needs_fit=True)


class ModelSequentialSignal(Signal[PooledSequential]):
    """It begins once a second version releases pairs. Until then, the one version's own signal stands for the model."""

    name, state_type = "sequential", PooledSequential

    def observe(self, state: PooledSequential | None, step: Step) -> tuple[PooledSequential | None, list[Found]]:
        update, drift, changes, found = step.update, step.update.settings.drift, [], []
        for rows, reference in step.by_reference(step.learned.mixed):
            if fit := reference.fit:
                state = state or PooledSequential(Sequential(seen=step.pairs_before + rows.start))
                state.detector.grown = state.detector.grown or _inherited(step, rows, reference)
                score, label, budget = update.pairs.score[rows], update.pairs.label[rows], step.budget_of(rows)
                version = update.version if isinstance(update.version, int) else update.version[rows]
                changes += state.update(score, label, version, fit, drift.min_drop, budget, drift.dependence)
        for change, serial in changes:
            found.append(step.found(self.name, change))
            if blamed := step.context.catalog.versions.get(serial or 0):
                found[-1][1].versions = [blamed.name]
        return state, found

    def why_unarmed(self, state: PooledSequential | None, key: StreamKey, context: Context) -> Unarmed | None:
        return context.absent_champion(key.model) or context.references.why_incomplete(
            key, context.brief, needs_fit=True
        )


def _inherited(step: Step, rows: slice, reference: Reference) -> Fit | None:
    """A draft does not grow: the next one replaces it."""
    row = step.update.pair_order.item(rows.start)
    return None if reference.draft else step.context.references.growing(step.update.key, row, step.learned)


def _pass_on(step: Step, event: int, grown: Fit) -> None:
    if (references := step.context.references).grows_with(key := step.update.key):
        references.grow(key, grown, step.update.pair_order.item(event - step.pairs_before - 1), step.learned)
