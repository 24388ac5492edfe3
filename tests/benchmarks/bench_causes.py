"""What the engine puts a fall down to, with trained models and default settings. Seeded."""

from collections import Counter

import numpy as np

from aucwatch.config.model import DAY, Settings
from aucwatch.events import Batch, Texts
from aucwatch.monitor.commands import Configure
from aucwatch.monitor.signals.incidents import FALLS, incidents_of
from tests.benchmarks.result import Result
from tests.benchmarks.trained import FLAG, KINDS, NORMAL, SKEWED, applicants, scores
from tests.support.playing import new_engine, play

RUNS = 100
A_DAY, WEEK = 4000, 28_000


def serve(rng, stages):
    """A stage is its count of pairs, and each version that serves in it: its name, its scores and the rows it gets."""
    engine, sent = new_engine(), 0
    engine.apply(Configure(-np.inf, Settings(), []))
    for count, *versions in stages:
        codes, score, label = rng.integers(len(versions), size=count), np.empty(count), np.empty(count, np.int32)
        for code, (_, own, kept) in enumerate(versions):
            rows = rng.integers(len(own) if kept is None else len(kept), size=(codes == code).sum())
            rows = rows if kept is None else kept[rows]
            score[codes == code], label[codes == code] = own[rows], applicants()[2][rows]
        time, sent = 1.8e9 + (sent + np.arange(count)) * DAY / A_DAY, sent + count
        names = Texts([name for name, *_ in versions], codes.astype(np.int32))
        batch = Batch(np.arange(count), Texts.same("m", count), names, Texts(["0", "1"], label), score, time)
        play(engine, batch, time[-1])
    with engine.caught_up():
        return engine.signals.episodes.events()


def retrains(kind):
    return {
        "lost an input": [scores(kind, lost=(column,)) for column in (NORMAL, SKEWED, FLAG)],
        "had less data": [scores(kind, rows=250, seed=seed) for seed in (1, 2, 3)],
        "has noisy labels": [scores(kind, noise=0.95 if kind == "linear" else 0.85, seed=seed) for seed in (1, 2, 3)],
    }


def retrained(run, good, other, bad):
    """In turn: it replaces the only version, serves beside it, and comes after three weekly ones."""
    first, new = ("1", good, None), ("bad", bad, None)
    weekly = [(WEEK, (str(week), (good, other)[week % 2], None)) for week in range(3)]
    return ([(55_000, first), (12_000, new)], [(55_000, first), (24_000, first, new)], [*weekly, (12_000, new)])[
        run % 3
    ]


def changed(run, good, other, change):
    """In turn: within the only version, within a second one, and in the middle of a weekly one."""
    before = (
        [(55_000, ("1", good, None))],
        [(52_000, ("0", other, None)), (55_000, ("1", good, None))],
        [(WEEK, ("a", good, None)), (WEEK, ("b", other, None)), (WEEK // 2, ("1", good, None))],
    )[run % 3]
    return [*before, (WEEK // 2, ("1", *change))]


def cases(kind):
    good, other = scores(kind), scores(kind, seed=2)
    for what, bad in retrains(kind).items():
        yield f"a retrain that {what}", lambda run, bad=bad: retrained(run, good, other, bad[run // 3 % 3])
    filled = [scores(kind, filled=(column, 0)) for column in (NORMAL, SKEWED, FLAG)]
    yield "an input filled with a constant", lambda run: changed(run, good, other, (filled[run // 3 % 3], None))
    # Only approved applicants are labelled, so the broken score changes the cases too.
    limit = np.quantile(good, 0.9)
    approved = [(score, np.flatnonzero(score < limit)) for score in (good, *filled)]
    yield (
        "an input filled with a constant, behind a cut-off",
        lambda run: [(55_000, ("1", *approved[0])), (WEEK, ("1", *approved[1 + run % 3]))],
    )
    kept = [np.flatnonzero(good < np.quantile(good, share)) for share in (0.95, 0.9, 0.7)]
    kept.append(np.flatnonzero(good > np.quantile(good, 0.7)))
    yield "a raised cut-off", lambda run: changed(run, good, other, (good, kept[run // 3 % 4]))


def run(runs=RUNS):
    for number, kind in enumerate(KINDS):
        for row, (what, stages) in enumerate(cases(kind)):
            causes, cleared = Counter(), 0
            for each in range(runs):
                events = serve(np.random.default_rng([number, row, each]), stages(each))
                falls = [found for found in incidents_of(events) if found.lead.signal in FALLS]
                causes[falls[-1].cause or "unknown" if falls else "no fall"] += 1
                cleared += any(event.cause == "mix" for event in events)
            detail, what = ", ".join(f"{count} {cause}" for cause, count in causes.most_common()), f"{what}, {kind}"
            fell = runs - causes["no fall"]
            if "raised" in what:
                left_open = 100 * (causes["mix"] + causes["either"] + causes["unknown"]) / fell
                yield Result(f"causes: the mix, or left open: {what}", left_open, "%", detail, at_least=95)
                continue
            yield Result(f"causes: the model is cleared: {what}", 100 * cleared / runs, "%", detail, at_most=1)
            if "retrain" in what:
                yield Result(
                    f"causes: its version: {what}", 100 * causes["version"] / fell, "%", f"of {fell}", at_least=90
                )
