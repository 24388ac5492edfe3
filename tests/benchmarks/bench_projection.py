"""How well `early` projects the AUC of a bad retrain, and whether it names it, with trained models. Seeded.

Delays are log-normal with a median of 25 days, and the wait is 90. The positives that come to light sooner are either
those that the serving model scored high, or the blatant ones. That is the harder case: the larger fall loses the very
input that gives them away.
"""

from functools import cache
from itertools import cycle, islice, product

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from aucsketch.cohorts.pooling import Tally, pool
from aucsketch.drift.goal import Goal
from aucsketch.table import ScoreTable
from tests.benchmarks.chargebacks import DAY, DELAYS, FIRST_DAY, WAIT, Day, Watcher
from tests.benchmarks.result import Result
from tests.benchmarks.trained import FLAG, KINDS, applicants, scores

RUNS = 50
"""Of each kind of model."""
FALL, AFTER = 119, (10, 20, 30, 40)
"""The day on which the bad version comes, and the days after it on which the projection is read."""
TRAFFIC = {50: 2000, 200: 4000}
"""Predictions a day, by the positives among them."""
RETRAINS = {
    0.05: {"linear": {"noise": 0.95}, "boosted": {"noise": 0.8}},
    0.12: {"linear": {"lost": (FLAG, 3, 6), "noise": 0.9}, "boosted": {"lost": (FLAG, 3, 6), "noise": 0.6}},
}


@cache
def population(kind, drop, blatant):
    """The scores of the positives, how much sooner each is labelled, and the scores of the negatives."""
    _, odds, label = applicants()
    score = scores(kind, **RETRAINS[drop][kind]) if drop else scores(kind)
    return score[label], ndtri(rankdata((odds if blatant else score)[label]) / (label.sum() + 1)), score[~label]


def one_day(rng, number, positives, model):
    ups, haste, downs = model
    count = TRAFFIC[positives]
    rows = rng.integers(len(ups), size=rng.binomial(count, positives / count))
    score = np.append(ups[rows], rng.choice(downs, count - len(rows)))
    start = FIRST_DAY + number * DAY
    time = start + DAY * rng.random(count)
    known = time[: len(rows)] + DAY * DELAYS["log-normal"](0.937 * rng.standard_normal(len(rows)) - 0.35 * haste[rows])
    return Day(start, f"v{number // 7}", time, score, np.arange(len(rows)), known, known)


def matured(days):
    def tally(day):
        label = np.zeros(len(day.score), bool)
        label[day.fraud] = day.label_time - day.time[day.fraud] <= WAIT
        return Tally.of(ScoreTable.from_pairs(day.score, label))

    return pool(map(tally, days)).auc


def one_run(seed, kind, drop, positives, blatant, fall=FALL):
    """The version named at the fire and at the end, the size of the fall, and for each reading: its error, whether
    it covers, and if it is of the fall."""
    rng, watcher, days, named, found = np.random.default_rng(seed), Watcher(Goal()), [], [], []
    for number in range(FALL + AFTER[-1]):
        days.append(one_day(rng, number, positives, population(kind, drop * (number >= fall), blatant)))
        watcher.add(days[-1])
        if (after := number + 1 - FALL) > 0 and after % 2 == 0:
            look = watcher.look()
            named += [watcher.early.began_with] * watcher.early.firing
            if after in AFTER and (said := look.projection):
                real = matured(day for day in days if said.start <= day.start < said.end)
                of_fall = said.start >= FIRST_DAY + (FALL - 3) * DAY
                found.append((said.auc - real, said.lower <= real <= said.upper, of_fall, said.upper - said.lower))
            elif after in AFTER:
                found.append((np.nan,) * 4)
    return named[:1] + named[-1:], matured(days[FALL - 20 : FALL]) - matured(days[FALL:]), found


def run(runs=RUNS):
    for drop, positives, blatant in product(RETRAINS, TRAFFIC, (False, True)):
        seed = [round(100 * drop), positives, blatant]
        done = [one_run([*seed, n], kind, drop, positives, blatant) for n, kind in enumerate(KINDS * runs)]
        fires, falls, found = zip(*done, strict=True)
        what = f"fall of {np.mean(falls):.3f}, {positives} positives a day, {'blatant' if blatant else 'high'} first"
        at_fire, at_end = (np.array(list(filter(None, fires))) == f"v{FALL // 7}").T
        detail = f"of {len(at_end)}; {at_fire.mean():.0%} at the fire"
        yield Result(f"early: its version, {what}", 100 * at_end.mean(), "%", detail, at_least=90)
        for after, (error, covers, of_fall, width) in zip(AFTER, np.transpose(found, (1, 2, 0)), strict=True):
            when, given = f"{what}, day {after}", np.isfinite(error)
            at_least = 90 if drop > 0.1 and after >= 20 else None
            yield Result(f"projection: given, {when}", 100 * given.mean(), "%", f"of {len(done)}", at_least)
            if given.any():
                detail = f"{of_fall[given].mean():.0%} start at the fall; {width[given].mean() / 2:.3f} either way"
                yield Result(f"projection: covers, {when}", 100 * covers[given].mean(), "%", detail, at_least=90)
                bias = error[given].mean()
                yield Result(f"projection: bias, {when}", abs(bias), "", f"{bias:+.4f}", at_most=0.01)
    yield from wrongly_named(runs)


def wrongly_named(runs=RUNS):
    """A fall that no version brought: in mid-week, and then on each day but that of the release in turn."""
    for drop, positives, days in product(RETRAINS, TRAFFIC, ([3], range(1, 7))):
        falls = enumerate(islice(cycle(days), runs * len(KINDS)))
        fires = [one_run([n], KINDS[n // 6 % 2], drop, positives, False, FALL + day)[0] for n, day in falls]
        named = [any(fire) for fire in fires if fire]
        when = "in mid-week" if len(days) == 1 else "on any other day"
        what = f"early: a version is named for a fall of {drop} {when}, {positives} positives a day"
        yield Result(what, 100 * np.mean(named), "%", f"of {len(named)}", at_most=10)
