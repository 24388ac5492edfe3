"""False alarms and delays of the drift signals beside two peers. Seeded: every run prints the same figures.

Each run draws its own reference of 50,000 pairs: normal scores, AUC 0.85 and 10% positives unless the row says
otherwise. Within a table, all detectors get the same pairs.
"""

from functools import partial

import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm

from tests.benchmarks.drift_watchers import (
    MIN_DROP,
    AdwinOnErrors,
    Chunks,
    LevelSignal,
    ScoresSignal,
    SequentialSignal,
    learned,
)
from tests.benchmarks.result import Result
from tests.support.drifting import simulate

REFERENCE = 50_000
PIECE = 10_000
WATCHERS = {
    "sequential": SequentialSignal,
    "level": LevelSignal,
    "scores": ScoresSignal,
    "chunks ± 3 sd": Chunks,
    "ADWIN on errors": AdwinOnErrors,
}
PEERS = ("chunks ± 3 sd", "ADWIN on errors")


def alarms(name, seed, pairs, setting, later, first_only=False):
    """One run. `later(first)` gives the source of the pairs that follow the reference."""
    rng = np.random.default_rng(seed)
    first = simulate(rng, REFERENCE, **setting)
    watcher, source, found = WATCHERS[name](first), later(first), []
    for _ in range(pairs // PIECE):
        found += watcher.alarms(source(rng, PIECE))
        if found and first_only:
            break
    return found


def steady(**setting):
    return lambda first: partial(simulate, **setting)


def altered(change, **setting):
    def source(rng, size):
        pairs = simulate(rng, size, **setting)
        pairs.score = change(pairs.score)
        return pairs

    return lambda first: source


def repeated(rng, size):
    """Every tenth run of 500 pairs is 50 pairs, ten times over."""
    rows = np.arange(size)
    return simulate(rng, size)[np.where(rows % 5000 < 500, rows - rows % 500 + rows % 50, rows)]


def tied_auc(auc, distinct):
    """The true AUC of `simulate`'s scores after they are rounded."""
    edges = np.concatenate([[-np.inf], np.arange(1, distinct) * 5 / distinct - 2, [np.inf]])
    down, up = np.diff(norm.cdf(edges)), np.diff(norm.cdf(edges - 2**0.5 * norm.ppf(auc)))
    return up @ (down.cumsum() - down / 2)


def at_floor(**setting):
    def later(first):
        auc = floor = learned(first).fit.floor(MIN_DROP)
        if distinct := setting.get("distinct"):
            auc = brentq(lambda x: tied_auc(x, distinct) - floor, 0.5, 0.99)
        return partial(simulate, **setting | {"auc": auc})

    return later


def false_alarms(name, what, runs, setting, later, at_most=None):
    count = sum(len(alarms(name, [1, run], 1_000_000, setting, later)) for run in range(runs))
    return Result(f"{name}: false alarms, {what}", count / runs, " per million", f"{count} in {runs}M", at_most=at_most)


def first_alarms(name, seed, runs, pairs, later):
    return np.array([min(alarms(name, [seed, run], pairs, {}, later, True), default=np.inf) for run in range(runs)])


def quiet_streams():
    settings = {"AUC 0.85": {}, "AUC 0.97": {"auc": 0.97}, "1% positives": {"prevalence": 0.01}}
    for what, setting in (settings | {"10 distinct scores": {"distinct": 10}}).items():
        yield false_alarms("sequential", f"no change, {what}", 100, setting, steady(**setting), 0.1)
        yield false_alarms("sequential", f"at the floor, {what}", 100, setting, at_floor(**setting), 1)
    for name, at_most in (("level", 0.3), ("scores", 0.3)):
        yield false_alarms(name, "no change", 100, {}, steady(), at_most)
    for name in PEERS:
        yield false_alarms(name, "no change", 40, {}, steady())
    yield false_alarms("sequential", "bursts of repeats", 40, {}, lambda first: repeated)


def harmless_changes():
    changes = {
        "scores double": altered(lambda score: 2 * score),
        "prevalence goes to 20%": steady(prevalence=0.2),
        "prevalence goes to 3%": steady(prevalence=0.03),
        "AUC improves to 0.90": steady(auc=0.9),
    }
    for what, later in changes.items():
        for name in ("sequential", "level", *PEERS):
            share = np.isfinite(first_alarms(name, 2, 100, 100_000, later)).mean()
            limit = None if name in PEERS else 2
            yield Result(f"{name}: runs that alarm, {what}", 100 * share, "%", "100 runs of 100,000", at_most=limit)
    for name in ("sequential", "level"):
        share = np.isfinite(first_alarms(name, 2, 100, 100_000, altered(lambda score: score + 2))).mean()
        yield Result(f"{name}: runs that alarm, scores jump by 2 sd", 100 * share, "%", "100 runs of 100,000")


def delay(name, what, runs, later, at_most=None):
    delays = first_alarms(name, 3, runs, 200_000, later)
    detail = f"{np.isfinite(delays).sum()} of {runs} runs within 200,000"
    return Result(f"{name}: median delay, {what}", float(np.median(delays)), "", detail, at_most=at_most)


def real_changes():
    for drop, at_most in ((0.1, 2300), (0.05, 5800), (0.02, 55_000), (0.01, None)):
        yield delay("sequential", f"AUC -{drop}", 400, steady(auc=0.85 - drop), at_most)
        for name in ("level", *PEERS):
            yield delay(name, f"AUC -{drop}", 100, steady(auc=0.85 - drop))
    yield delay("scores", "scores move by 0.25", 100, altered(lambda score: score + 0.25))
    yield delay("scores", "scores spread 1.5 times", 100, altered(lambda score: score * 1.5))


def run():
    yield from real_changes()
    yield from quiet_streams()
    yield from harmless_changes()
