"""How soon `early` fires, how often it fires for nothing, and how well it projects. Seeded.

Each run has 20,000 payments a day, 1% fraud, an AUC of 0.90, a wait of 90 days and 60 days of reference.
"""

from dataclasses import replace

import numpy as np

from aucsketch.cohorts.pooling import pool
from tests.benchmarks.chargebacks import DAY, FIRST_DAY, WAIT, Traffic, Watcher, simulate_day
from tests.benchmarks.result import Result

RUNS = 20
ARMED, CHANGE, FALL = 60, 75, 150
"""The days on which the reference ends, a harmless change comes, and a fall comes."""
CALM_LOOKS, CALM = 5, 0.25
"""To save time, quiet runs look every fifth day while the evidence is under a quarter of the threshold, else daily."""
USUAL = Traffic()


def days(seed, count, traffic_on):
    rng, watcher = np.random.default_rng(seed), Watcher()
    for number in range(count):
        watcher.add(simulate_day(rng, number, traffic_on(number)))
        yield number + 1, watcher


def covered(watcher, projections):
    """For each projection whose cohorts have matured since: whether its interval holds their AUC."""
    for projection in projections:
        cohorts = [c for c in watcher.cohorts if projection.start <= c.start < projection.end]
        if all(cohort.closed for cohort in cohorts):
            yield projection.lower <= pool(c.tally(WAIT) for c in cohorts).auc <= projection.upper


def quiet_run(seed, before, after, first_look=ARMED):
    """The highest evidence from arming until 180 days after the change, and the projections' hits."""
    peak, due, projections = 0.0, first_look, []
    for day, watcher in days(seed, CHANGE + 180, lambda number: before if number < CHANGE else after):
        if day >= due:
            look = watcher.look()
            peak, due = max(peak, look.evidence), day + (CALM_LOOKS if look.evidence < CALM else 1)
            projections += [look.projection] if look.projection else []
    return peak, list(covered(watcher, projections))


def fall_run(seed, before, drop):
    """Days to fire, the onset's error in days, and the estimated drop."""
    after = replace(before, auc=before.auc - drop)
    for day, watcher in days(seed, FALL + 90, lambda number: before if number < FALL else after):
        if day > FALL and (change := watcher.look().change):
            return day - FALL, abs((change.onset - FIRST_DAY) / DAY - FALL), change.drop
    return np.inf, np.nan, np.nan


def rollback_run(seed):
    """A fall of 0.10 that lasts three weeks: the changes, the days from its end to the last, the projections' hits."""
    changes, projections, fallen = [], [], replace(USUAL, auc=0.8)
    for day, watcher in days(seed, FALL + 150, lambda number: fallen if FALL <= number < FALL + 21 else USUAL):
        if day > FALL and (day < FALL + 60 or day % CALM_LOOKS == 0):
            look = watcher.look()
            changes += [(look.change.kind, day - FALL - 21)] if look.change else []
            projections += [look.projection] if look.projection else []
    return [kind for kind, _ in changes], changes[-1][1], list(covered(watcher, projections))


def falls(runs=RUNS):
    for row, (what, traffic) in enumerate({"": USUAL, ", weekly versions": Traffic(weekly_versions=True)}.items()):
        for drop, at_most in ((0.1, 14), (0.05, 20), (0.02, 50)):
            delay, onset, size = np.array([fall_run([1, row, run], traffic, drop) for run in range(runs)]).T
            detail = (
                f"{np.isfinite(delay).sum()} of {runs} runs within 90 days; onset off by {np.nanmedian(onset):g} days; "
                f"estimated {np.nanmedian(size):.3f}"
            )
            yield Result(f"early: fall of {drop}{what}", float(np.median(delay)), " days", detail, at_most=at_most)


def rollbacks(runs=RUNS):
    kinds, delay, hits = zip(*(rollback_run([2, run]) for run in range(runs)), strict=True)
    detail = f"{kinds.count(['fire', 'clear'])} of {runs} runs fire once and clear once"
    yield Result("early: clears after a rollback", float(np.median(delay)), " days", detail)
    hits = np.concatenate(hits)
    yield Result("early: projections that cover, around that fall", 100 * hits.mean(), "%", f"of {len(hits):,}")


def harmless_cases():
    changes = {
        "no change": {},
        "prevalence doubled": {"prevalence": 0.02},
        "prevalence halved": {"prevalence": 0.005},
        "labels twice as fast": {"slowness": 0.5},
        "labels 1.5 times slower": {"slowness": 1.5},
    }
    yield "weekly rescaling", USUAL, Traffic(weekly_versions=True)
    for before in (USUAL, *(Traffic(delays=name, weekly_versions=True) for name in ("gamma", "Weibull"))):
        for what, change in changes.items():
            delays = "" if before == USUAL else f", {before.delays} delays, weekly rescaling"
            yield what + delays, before, replace(before, **change)
    lasting = {
        "monthly batches, true times": Traffic(monthly=True),
        "monthly batches, arrival times": Traffic(monthly=True, stamped_on_arrival=True),
        "weekday cycles": Traffic(weekdays=True, stamped_on_arrival=True),
        "feed stops two weeks, true times": Traffic(outage=(110, 124)),
        "feed stops two weeks, arrival times": Traffic(outage=(110, 124), stamped_on_arrival=True),
        "5 distinct scores": Traffic(distinct=5),
        "60 days of labels backfilled, arrival times": Traffic(outage=(0, 60), stamped_on_arrival=True),
    }
    for what, traffic in lasting.items():
        yield what, traffic, traffic
    yield "150 days backfilled at once", USUAL, USUAL, 150


def harmless(runs=RUNS):
    for row, (what, *case) in enumerate(harmless_cases()):
        peaks, hits = zip(*(quiet_run([3, row, run], *case) for run in range(runs)), strict=True)
        hits = np.concatenate(hits)
        detail = f"of {runs}; highest evidence {max(peaks):.2f}; {hits.mean():.0%} of {len(hits)} projections cover"
        yield Result(f"early: runs that fire, {what}", sum(peak >= 1 for peak in peaks), "", detail, at_most=runs / 20)


def run():
    yield from falls()
    yield from rollbacks()
    yield from harmless()
