"""Expected AUC, and the ranking of broken features. Seeded, but for the two rows of speed."""

import time

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from aucsketch.drift.calibration import Calibration
from aucsketch.drift.expected import Expected
from aucsketch.drift.goal import Goal
from aucsketch.drift.scores import Scores
from aucsketch.table import ScoreTable
from tests.benchmarks.result import Result
from tests.support.drifting import simulate
from tests.support.expecting import by_scikit_learn
from tests.support.featured import FAULTS, INDEPENDENT, NAMES, World, feed
from tests.support.outside import ROOT

MIN_DROP = 0.02
WORDS = {"null": {"missing"}, "unit": {"scale"}, "new category": {"new_category"}}


def calibrated(pairs):
    return Calibration.of(ScoreTable.from_pairs(pairs.score, pairs.label))


def real_data():
    for name, first, chunk, limit in (
        ("census", 50_000, 5000, 0.0045),
        ("weather", 4000, 1000, None),
        ("elec2", 5000, 2000, None),
    ):
        if not (path := ROOT.parent / "shared" / "data" / f"{name}.csv.gz").exists():
            continue
        frame = pd.read_csv(path)
        score, label = frame.score.to_numpy(float), frame.label.to_numpy(bool)
        calibration = Calibration.of(ScoreTable.from_pairs(score[:first], label[:first]))
        chunks = [slice(start, start + chunk) for start in range(first, len(score) - chunk + 1, chunk)]
        real = np.array([roc_auc_score(label[rows], score[rows]) for rows in chunks])
        auc, lower, upper = np.transpose([calibration.expect(score[rows]) for rows in chunks])
        peer = [by_scikit_learn(score[:first], label[:first], score[rows]) for rows in chunks]
        constant = abs(real - roc_auc_score(label[:first], score[:first])).mean()
        detail = f"constant {constant:.4f}; {((lower <= real) & (real <= upper)).sum()} of {len(real)} in the interval"
        yield Result(f"expected AUC: mean error, {name}", abs(auc - real).mean(), "", detail, at_most=limit)
        yield Result(f"expected AUC: furthest from scikit-learn, {name}", abs(auc - peer).max(), "", at_most=0.005)


def quiet_scores(runs=20):
    for first, setting in ((50_000, {}), (50_000, {"prevalence": 0.01}), (50_000, {"distinct": 10}), (500, {})):
        fired = 0
        for run in range(runs):
            rng = np.random.default_rng([2, run])
            calibration = calibrated(simulate(rng, first, **setting))
            fired += bool(Expected().update(simulate(rng, 1_000_000, **setting).score, calibration, MIN_DROP))
        yield Result(
            f"expected: runs that fire, no change, reference {first:,} {setting}", fired, "", f"of {runs}", at_most=0
        )


def lasting_shifts(runs=5):
    row = np.arange(400_000)
    for shift, swing, day in ((0.2, 0, 20_000), (0.2, 0.2, 20_000), (0.25, 0.1, 20_000), (0.2, 0.3, 100_000)):
        episodes = []
        for run in range(runs):
            score = np.random.default_rng([3, run]).standard_normal(len(row))
            score += swing * np.sin(2 * np.pi * row / day) + shift * (row >= 100_000)
            episodes.append(sum(change.kind == "fire" for change in Scores().update(score, row * 86_400 / day, Goal())))
        yield Result(
            f"scores: most episodes, shift {shift}, daily swing {swing}, {day:,} a day",
            max(episodes),
            "",
            f"{episodes}",
        )


def broken_features(runs=200):
    for number, (fault, columns) in enumerate(FAULTS.items()):
        first, named, delays, unlabelled = np.zeros((2, runs), bool), 0, [], []
        for run in range(runs):
            world = World([4, number, run])
            features, column = world.learned(), int(world.rng.choice(columns))
            world.unit = world.rng.choice([0.001, 0.01, 1 / 2.54, 2.2, 100, 1000])
            feed(features, *world.draw(world.rng.integers(2000, 3000)))
            start, outcome = features.seen, feed(features, *world.draw(20_000, fault, column))
            row = outcome.changes[0][0] if outcome.changes else None
            at_fire = [] if row is None else outcome.causes_at(row)
            first[:, run] = [
                bool(causes) and causes[0].feature == NAMES[column] for causes in (at_fire, features.causes)
            ]
            delays += [change.event - start for _, change in outcome.changes[:1]]
            named += first[0, run] and at_fire[0].change in WORDS.get(fault, {"relationship", "own_auc"})
            unlabelled += [first[0, run]] if column in INDEPENDENT else []
        detail = (
            f"{runs} runs; {len(delays)} fire, after a median of {np.median(delays):,.0f}; {named} named rightly; "
            f"{first[1].sum()} first after 20,000; independent features {sum(unlabelled)} of {len(unlabelled)}"
        )
        yield Result(f"features: right one first at the fire, {fault}", 100 * first[0].mean(), "%", detail, at_least=95)


def quiet_features(runs=100):
    fired = listed = checks = 0
    for run in range(runs):
        world = World([5, run])
        features = world.learned()
        outcomes = [feed(features, *world.draw(10_000)) for _ in range(100)]
        fired += any(outcome.changes for outcome in outcomes)
        rankings = [causes for outcome in outcomes for _, causes in outcome.rankings[1:]]
        listed, checks = listed + sum(map(bool, rankings)), checks + len(rankings)
    detail = f"{fired} of {runs} runs of a million; a cause is listed {listed / checks:.2%} of the time"
    yield Result("features: runs that fire, no change", 100 * fired / runs, "%", detail, at_most=5)


def cpu_seconds(work, batches):
    start = time.process_time()
    for batch in batches:
        work(*batch)
    return time.process_time() - start


def speed():
    world = World(6)
    features, batches = world.learned(), [world.draw(5000) for _ in range(40)]
    spent = cpu_seconds(lambda *batch: feed(features, *batch), batches)
    peer = cpu_seconds(lambda values, _: [np.histogram(row, np.arange(-5, 6)) for row in values], batches)
    yield Result(
        "features: bin and watch 20, against numpy.histogram", spent / peer, " times", f"{spent * 5:.2f} µs a row"
    )
    calibration, expected, scores = calibrated(simulate(world.rng, 50_000)), Expected(), Scores()
    batches = [(simulate(world.rng, 5000).score,) for _ in range(200)]
    spent = cpu_seconds(lambda score: expected.update(score, calibration, MIN_DROP), batches)
    peer = cpu_seconds(lambda score: scores.update(score, score, Goal()), batches)
    yield Result("expected: time against the scores signal", spent / peer, " times", f"{spent * 1000:.0f} ns a score")


def run():
    for part in real_data, quiet_scores, lasting_shifts, broken_features, quiet_features, speed:
        yield from part()
