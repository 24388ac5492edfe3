"""Slices and the gate, on seeded traffic. The row against Sliceline needs `pip install sliceline`."""

import time
from importlib.util import find_spec

import numpy as np

from aucsketch.figures.gate import compare
from aucsketch.figures.placement import placements
from aucsketch.figures.slices import Tagged, find_slices
from aucsketch.pairs import Pairs
from tests.benchmarks.result import Result
from tests.support.questions import arm, broken_in, sample, separation, sound, with_inputs

FAULT = ((3, 1), (11, 2))
MARGIN = 0.02


def processor_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def uneven(codes):
    return 0.76 + 0.04 * codes[0] + 0.02 * codes[1]


def noisier(rng, later):
    pairs = later.pairs
    return Tagged(Pairs(pairs.score + rng.standard_normal(len(pairs)), pairs.label, pairs.time), later.fields)


def slices(runs=100):
    found = {name: [] for name in ("fault", "nothing", "all alike", "all, from uneven AUCs", "all, by inputs")}
    for run in range(runs):
        rng = np.random.default_rng([1, run])
        reference = sample(rng, 100_000, sound)
        for name, auc in (("fault", broken_in(FAULT)), ("nothing", sound), ("all alike", lambda _: 0.75)):
            found[name].append(find_slices(sample(rng, 50_000, auc), reference).slices)
        later = noisier(rng, sample(rng, 50_000, uneven))
        found["all, from uneven AUCs"].append(find_slices(later, sample(rng, 100_000, uneven)).slices)
        found["all, by inputs"].append(find_slices(with_inputs(rng, 50_000, 1.5), with_inputs(rng, 100_000)).slices)
    right = sum(bool(each) and each[0].where == FAULT for each in found.pop("fault"))
    detail = f"{runs} runs; 20 fields, 150,000 pairs; AUC 0.85 to 0.65 in 6%"
    yield Result("slices: the right two fields come first", 100 * right / runs, "%", detail, at_least=95)
    for name, named in found.items():
        yield Result(f"slices: one is named where {name} fell", 100 * sum(map(bool, named)) / runs, "%", at_most=5)


def against_sliceline():
    if not find_spec("sliceline"):
        yield Result("slices: speed against Sliceline", float("nan"), "", "not installed")
        return
    from sliceline import Slicefinder

    rng = np.random.default_rng(2)
    reference, later = sample(rng, 100_000, sound), sample(rng, 50_000, broken_in(FAULT))
    ours = min(processor_seconds(lambda: find_slices(later, reference)) for _ in range(3))
    # It has no reference, so it gets the later pairs alone. Each class carries half of the error.
    label = later.pairs.label
    errors = (1 - placements(later.pairs.score, label)) / np.where(label, label.mean(), 1 - label.mean())
    finder, table = Slicefinder(alpha=0.99, k=1, max_l=2, min_sup=100, verbose=False), np.column_stack(later.fields)
    theirs = min(processor_seconds(lambda: finder.fit(table, errors)) for _ in range(2))
    named = tuple((field, code) for field, code in enumerate(finder.top_slices_[0]) if code is not None)
    detail = f"{ours:.3f} s against {theirs:.2f} s; it {'found' if named == FAULT else 'missed'} the fault"
    yield Result("slices: speed against Sliceline", theirs / ours, "x", detail, at_least=10)


def first_verdict(candidate, baseline, paired):
    for count in range(1000, len(candidate) + 1, 1000):
        if (verdict := compare(candidate[:count], baseline[:count], paired).verdict(MARGIN)) != "wait":
            break
    return verdict, count


def gate(runs=200, most=100_000):
    for paired, fall in ((False, 0), (False, MARGIN), (False, 0.05), (False, 0.1), (True, 0), (True, MARGIN)):
        ends = []
        for run in range(runs):
            rng = np.random.default_rng([3, run])
            baseline, candidate = arm(rng, most, 0.85), arm(rng, most, 0.85 - fall)
            if paired:
                noise = 0.8 * (baseline.score - separation(0.85) * baseline.label) + 0.6 * rng.standard_normal(most)
                candidate = Pairs(noise + separation(0.85 - fall) * baseline.label, baseline.label, baseline.time)
            ends.append(first_verdict(candidate, baseline, paired))
        verdicts, counts = zip(*ends, strict=True)
        name = f"gate, {'paired' if paired else 'split'}, worse by {fall:g}"
        detail = f"{runs} runs; {verdicts.count('fail')} failed, {verdicts.count('wait')} still waited"
        yield Result(f"{name}: passed", 100 * verdicts.count("pass") / runs, "%", detail, at_most=5 if fall else None)
        yield Result(f"{name}: median pairs an arm", np.median(counts), "", at_most=5000 if fall == 0.05 else None)


def run():
    yield from slices()
    yield from against_sliceline()
    yield from gate()
