"""False alarms and delays of the drift signals beside two peers. Seeded: every run prints the same figures.

Each run draws its own reference of 50,000 pairs: normal scores, AUC 0.85 and 10% positives unless the row says
otherwise. Within a table, all detectors get the same pairs.
"""

from copy import deepcopy
from functools import cache, partial

import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm

from aucsketch.drift.growth import floor_of
from tests.benchmarks.drift_watchers import (
    MIN_DROP,
    AdwinOnErrors,
    Chunks,
    LevelSignal,
    ScoresSignal,
    SequentialSignal,
    fires,
    fit_of,
)
from tests.benchmarks.result import Result
from tests.support.drifting import simulate, sliding

REFERENCE = 50_000
PIECE = 10_000
QUIET_RUNS = 1000
SUPPLIED = "sequential, supplied reference"
WATCHERS = {
    "sequential": SequentialSignal,
    SUPPLIED: partial(SequentialSignal, grows=False),
    "level": LevelSignal,
    "scores": ScoresSignal,
    "chunks ± 3 sd": Chunks,
    "ADWIN on errors": AdwinOnErrors,
    "chunks at our rate": lambda first: Chunks(first, matched_chunks()[1]),
}
PEERS = ("chunks ± 3 sd", "ADWIN on errors", "chunks at our rate")


@cache
def matched_chunks():
    """The false alarms of `sequential` in each quiet run, and the limit at which chunks give as many on those pairs."""
    counts, falls = np.zeros(QUIET_RUNS, int), []
    for run in range(QUIET_RUNS):
        rng = np.random.default_rng([1, run])
        first = simulate(rng, REFERENCE)
        ours, chunks = SequentialSignal(first), Chunks(first)
        for _ in range(1_000_000 // PIECE):
            counts[run] += len(ours.alarms(pairs := simulate(rng, PIECE)))
            falls += chunks.falls(pairs).tolist()
    return counts, sorted(falls)[-counts.sum() - 1]


def alarms(name, seed, pairs, setting, later, first_only=False, reference=REFERENCE):
    """One run. `later(first)` gives the source of the pairs that follow the reference."""
    rng = np.random.default_rng(seed)
    first = simulate(rng, reference, **setting)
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


def at_floor(grows, **setting):
    def later(first):
        fit = fit_of(first)
        auc = floor = floor_of(fit, fit if grows else None, MIN_DROP)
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
    counts, limit = matched_chunks()
    # Alarms cluster in the runs with an unlucky reference, so the error is taken over runs.
    upper = counts.mean() + 1.645 * counts.std(ddof=1) / QUIET_RUNS**0.5
    detail = f"{counts.sum()} in {QUIET_RUNS:,}M, in {np.count_nonzero(counts)} runs; 95% upper bound {upper:.3f}"
    yield Result("sequential: false alarms, no change, AUC 0.85", counts.mean(), " per million", detail, at_most=0.1)
    yield Result("chunks at our rate: limit", limit, " sd", "as many false alarms on the same pairs")
    others = {"AUC 0.97": {"auc": 0.97}, "1% positives": {"prevalence": 0.01}, "10 distinct scores": {"distinct": 10}}
    for what, setting in ({"AUC 0.85": {}} | others).items():
        if setting:
            yield false_alarms("sequential", f"no change, {what}", 200, setting, steady(**setting), 0.1)
        yield false_alarms("sequential", f"at the floor, {what}", 100, setting, at_floor(True, **setting), 1)
        yield false_alarms(SUPPLIED, f"no change, {what}", 100, setting, steady(**setting), 0.1)
        yield false_alarms(SUPPLIED, f"at the floor, {what}", 100, setting, at_floor(False, **setting), 1)
    yield false_alarms("sequential", "bursts of repeats", 40, {}, lambda first: repeated)


def small_references():
    for size in (2000, 5000):
        count = sum(len(alarms("sequential", [8, run], 1_000_000, {}, steady(), reference=size)) for run in range(200))
        work = f"sequential: false alarms, no change, learned from {size:,} pairs"
        yield Result(work, count / 200, " per million", f"{count} in 200M")


def other_quiet_streams():
    for name, at_most in (("level", 0.3), ("scores", 0.3)):
        yield false_alarms(name, "no change", 100, {}, steady(), at_most)
    # ADWIN needs no tuned twin as long as its defaults give as many false alarms as `sequential`.
    for name in ("chunks ± 3 sd", "ADWIN on errors"):
        yield false_alarms(name, "no change", 100, {}, steady())


def harmless_changes():
    changes = {
        "scores double": altered(lambda score: 2 * score),
        "prevalence goes to 20%": steady(prevalence=0.2),
        "prevalence goes to 3%": steady(prevalence=0.03),
        "AUC improves to 0.90": steady(auc=0.9),
    }
    for what, later in changes.items():
        for name in ("sequential", SUPPLIED, "level", *PEERS):
            runs = 1000 if name.startswith("sequential") else 100
            alarmed = np.isfinite(first_alarms(name, 2, runs, 100_000, later))
            detail = f"{runs:,} runs of 100,000" + f"; {alarmed[:100].sum()} of the first 100" * (runs > 100)
            limit = None if name in PEERS else 2
            yield Result(f"{name}: runs that alarm, {what}", 100 * alarmed.mean(), "%", detail, at_most=limit)
    for name in ("sequential", "level"):
        share = np.isfinite(first_alarms(name, 2, 100, 100_000, altered(lambda score: score + 2))).mean()
        yield Result(f"{name}: runs that alarm, scores jump by 2 sd", 100 * share, "%", "100 runs of 100,000")


def delay(name, what, runs, later, at_most=None):
    delays = first_alarms(name, 3, runs, 200_000, later)
    detail = f"{np.isfinite(delays).sum():,} of {runs:,} runs within 200,000"
    return Result(f"{name}: median delay, {what}", float(np.median(delays)), "", detail, at_most=at_most)


def real_changes():
    for drop, at_most in ((0.1, 2076), (0.05, 4747), (0.02, 20_000), (0.01, None)):
        yield delay("sequential", f"AUC -{drop}", 2000 if at_most else 400, steady(auc=0.85 - drop), at_most)
        yield delay(SUPPLIED, f"AUC -{drop}", 400, steady(auc=0.85 - drop))
        for name in ("level", *PEERS):
            yield delay(name, f"AUC -{drop}", 100, steady(auc=0.85 - drop))
    yield delay("scores", "scores move by 0.25", 100, altered(lambda score: score + 0.25))
    yield delay("scores", "scores spread 1.5 times", 100, altered(lambda score: score * 1.5))


def until(kind, watcher, rng, auc, most=400_000):
    """Feed pairs up to the one that fires or clears, and no further. Gives their number."""
    for fed in range(0, most, PIECE):
        pairs, before = simulate(rng, PIECE, auc), deepcopy(watcher.detector)
        if events := [change.event - before.seen for change in watcher.changes(pairs) if change.kind == kind]:
            watcher.detector = before
            watcher.changes(pairs[: events[0]])
            return fed + events[0]
    return np.inf


def started(seed, run, healthy=0):
    rng = np.random.default_rng([seed, run])
    watcher = SequentialSignal(simulate(rng, REFERENCE))
    watcher.changes(simulate(rng, healthy))
    return rng, watcher


def later_falls():
    """After 200,000 healthy pairs. A run that a false alarm holds open then is left out."""
    for drop in (0.1, 0.05, 0.02, 0.01):
        runs = [started(4, run, 200_000) for run in range(300)]
        delays = [until("fire", watcher, rng, 0.85 - drop) for rng, watcher in runs if not watcher.detector.firing]
        work = f"sequential: median delay, AUC -{drop} after 200,000 healthy pairs"
        yield Result(work, float(np.median(delays)), "", f"{len(delays)} runs")


def recoveries():
    for drop in (0.1, 0.05, 0.02, 0.01):
        for what, lasts in (("mended as it fires", 0), ("mended 50,000 pairs later", 50_000)):
            times = []
            for rng, watcher in (started(5, run) for run in range(200)):
                fired = until("fire", watcher, rng, 0.85 - drop, 200_000)
                watcher.changes(simulate(rng, lasts, 0.85 - drop))
                if np.isfinite(fired) and watcher.detector.firing:
                    times.append((fired, until("clear", watcher, rng, 0.85)))
            fired, cleared = np.median(times, axis=0)
            slow = np.quantile(np.array(times)[:, 1], 0.9, method="higher")
            detail = f"medians of {len(times)} runs: {cleared:,.0f} against {fired:,.0f}; 90% clear by {slow:,.0f}"
            work = f"sequential: pairs to clear over pairs to fire, AUC -{drop} {what}"
            yield Result(work, cleared / fired, "x", detail, at_most=2)


def lasting_falls():
    for drop in (0.1, 0.05, 0.02, 0.015, 0.01, 0.0075, 0.005):
        counts = np.array(
            [
                sum(len(fires(watcher.changes(simulate(rng, 50_000, 0.85 - drop)))) for _ in range(10))
                for rng, watcher in (started(6, run) for run in range(100))
            ]
        )
        detail = f"in the {np.count_nonzero(counts)} of 100 runs that fire; at most {counts.max()}"
        work = f"sequential: episodes in 500,000 pairs of AUC -{drop}"
        yield Result(work, counts[counts > 0].mean(), "", detail, at_most=1.1 if drop >= 0.02 else 1.5)


def slides():
    """A learned and a supplied reference, on the same pairs, until both have fired."""
    for per_hundredth, runs in ((10_000, 100), (100_000, 100), (1_000_000, 50), (5_000_000, 20)):
        falls, sunk, room = [], [], []
        for run in range(runs):
            rng = np.random.default_rng([7, run])
            first = simulate(rng, REFERENCE)
            watchers, fired, fed = [SequentialSignal(first), SequentialSignal(first, grows=False)], [[], []], 0
            while not all(fired):
                pairs, fed = sliding(rng, fed, PIECE, per_hundredth), fed + PIECE
                fired = [known or each.alarms(pairs) for known, each in zip(fired, watchers, strict=True)]
            falls.append([0.01 * events[0] / per_hundredth for events in fired])
            fit, lowest = watchers[0].fit, min(each.mean for each in watchers[0].references)
            sunk.append(fit.mean - lowest)
            room.append(lowest - fit.floor(0.0))
        what, (ours, fixed) = f"a slide of 0.01 in {per_hundredth:,} pairs", np.transpose(falls)
        detail = f"{runs} runs; at most {ours.max():.4f}; supplied: {np.median(fixed):.4f}, at most {fixed.max():.4f}"
        yield Result(f"sequential: median fall when it fires, {what}", float(np.median(ours)), "", detail)
        detail = f"the reference sank by a median of {np.median(sunk):.4f}, at most {max(sunk):.4f}"
        yield Result(f"sequential: lowest reference over its bound, {what}", min(room), "", detail, at_least=0)


def run():
    for part in real_changes, later_falls, quiet_streams, other_quiet_streams, harmless_changes:
        yield from part()
    for part in small_references, recoveries, lasting_falls, slides:
        yield from part()
