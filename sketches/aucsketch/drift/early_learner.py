"""Which cohorts make the reference of `early`, and why there is none yet."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs

from aucsketch.arrays import Floats
from aucsketch.cohorts.periods import DAY
from aucsketch.cohorts.pooling import Tally, pool
from aucsketch.cohorts.profile import AGES
from aucsketch.drift.early_reference import Columns, EarlyReference, Observed
from aucsketch.drift.goal import Goal

MIN_POSITIVES = 100
MIN_PERIODS = 3
AUTO_PERIODS = 14
AUTO_SECONDS = 7 * DAY
MAX_EXTRA_PERIODS = 1000
"""Bounds the state of a model that never gets enough positives."""


class NotReady(Struct, frozen=True):
    reason: str
    ready_at: float | None = None
    """About when it will be armed, at the pace so far. None if there is no pace to go by."""


class EarlyLearner(Struct):
    """Remembers the reference's cohorts until all are closed, since their owner may drop some before that."""

    members: list[Observed] = []

    def learn(self, cohorts: Sequence[Observed], now: float, wait: float, goal: Goal) -> EarlyReference | NotReady:
        """The reference ends with the first period by whose end the goal was met, whenever that is noticed."""
        present = {(c.start, c.version): c for c in cohorts}
        known = {(c.start, c.version): c for c in self.members if c.profile.wait == wait} | present
        self.members = [known[key] for key in sorted(known)]
        if not self.members:
            return NotReady("no predictions have come for its reference yet")
        end = _end(Columns.of(self.members), now, wait, goal)
        if isinstance(end, NotReady):
            latest = self.members[-1]
            oldest = latest.start - goal.seconds - MAX_EXTRA_PERIODS * (latest.end - latest.start)
            self.members = [c for c in self.members if c.start >= oldest]
            return end
        self.members = [c for c in self.members if c.start < end]
        reference = EarlyReference.fit(Columns.of(self.members), wait)
        if reference is None:
            return NotReady("the cohorts of its reference are too young")
        by_horizon: dict[float, list[Tally]] = {}
        for member in self.members:
            for horizon, tally in member.tallies or ():
                by_horizon.setdefault(horizon, []).append(tally)
        final = all(c.tallies is not None or (c.start, c.version) not in present for c in self.members)
        tallies = [(horizon, pool(by_horizon[horizon])) for horizon in sorted(by_horizon)]
        return structs.replace(reference, final=final, tallies=tallies)


def _end(cohorts: Columns, now: float, wait: float, goal: Goal) -> float | NotReady:
    first, ends = float(cohorts.start[0]), np.unique(cohorts.end)
    length = float(cohorts.end[0]) - first
    periods, seconds = (AUTO_PERIODS, AUTO_SECONDS) if goal == Goal() else (MIN_PERIODS, goal.seconds)
    positives = max(goal.per_class, MIN_POSITIVES)
    label_times = (cohorts.start[:, None] + AGES[1:] * wait).ravel()
    needs = [
        (periods, "periods of predictions", ends, np.ones(len(ends))),
        (goal.pairs, "predictions", cohorts.end, cohorts.predictions),
        (positives, "positive labels", label_times, cohorts.by_delay.ravel()),
    ]
    # The latest of these moments decides. Each comes with what to say if it lies ahead.
    moments: list[tuple[float, str]] = [(first + seconds, f"its reference takes the first {_spell(seconds)}")]
    for need, what, time, count in needs:
        if (have := float(count.sum())) >= need:
            moments.append((_reached(time, count, need), "the last period of its reference has not ended"))
            continue
        reason = f"its reference has {have:,.0f} of the {need:,} {what} that it needs"
        if have <= 0:
            return NotReady(reason)
        elapsed = max(now - first, length / 100)
        # Until the first cohorts mature, labels come from ever more of them, so their count grows like a square.
        power = 0.5 if what == "positive labels" and elapsed < wait else 1.0
        ahead = elapsed * ((need / have) ** power - 1)
        moments.append((max(now, float(ends[-1])) + (need - have) * length if time is ends else now + ahead, reason))
    moment, reason = max(moments)
    if len(later := ends[ends >= moment]):
        return float(later[0]) if later[0] <= now else NotReady(reason, float(later[0]))
    if moment <= now:
        return NotReady("its reference needs one more period of predictions")
    return NotReady(reason, first + float(np.ceil((moment - first) / length)) * length)


def _reached(time: Floats, count: Floats, need: float) -> float:
    order = time.argsort(kind="stable")
    return float(time[order[(count[order].cumsum() >= need).argmax()]])


def _spell(seconds: float) -> str:
    return f"{seconds / DAY:.4g} days" if seconds >= 2 * DAY else f"{seconds / 3600:.3g} hours"
