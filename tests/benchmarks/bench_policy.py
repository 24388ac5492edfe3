"""With no config: what is chosen for each way in which labels come, what is shown, and who is paged. Seeded.

To save time, a day has 750 predictions of which 20% are positive, for 3,000 with 5%; and 2,000 with 10% for the fraud
case's 20,000 with 1%. The positives, which decide every choice and signal, are as many.
"""

from collections import Counter
from itertools import groupby, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import aucwatch
from aucwatch.monitor.policy import spoken
from aucwatch.monitor.signals.incidents import FALLS
from tests.benchmarks.result import Result
from tests.support.labelling import FIRST_DAY, WAYS, files, live, simulate
from tests.support.rig import DAY, Rig, seconds

RUNS, YEAR, WINDOW = 20, 365, 100_000
TRAFFIC = {"a_day": 750, "prevalence": 0.2}
CHANGES = {
    "nothing changes": {},
    "weekly versions": {"weekly": True},
    "traffic grows tenfold": {"growth": 10, "a_day": 200},
    "the feed stops for two weeks": {"stop": (200, 214)},
    "delays double": {"slower": 180},
}
FRAUD, FALLS_ON = {"a_day": 2000, "prevalence": 0.1, "auc": 0.9}, 150
EXPERT = "defaults: {labels: {wait: 90d, release: on_maturity, missing: negative}, reference: {first: 60d}}"
WITHOUT_SIGNALS = "defaults: {drift: {enabled: false}}"


def replayed(rows, day, config="{}"):
    with TemporaryDirectory() as folder:
        (path := Path(folder, "aucwatch.yaml")).write_text(config)
        end = FIRST_DAY + day * DAY
        return aucwatch.replay(list(filter(len, files(rows, end=end))), until=str(end), config=path).to_dict()


def pages(report):
    """The days on which a fall fired."""
    fires = [each for each in report["drift"] if each["kind"] == "fire" and each["signal"] in FALLS]
    return [(seconds(each["time"]) - FIRST_DAY) / DAY for each in fires]


def choice(report):
    (policy,) = report["label_policy"]
    how = "negative" if policy["missing"] == "negative" else policy["release"]
    return how if how == "on_label" else f"{how} {'?' if policy['wait'] is None else spoken(policy['wait'])}"


def errors(report, rows, day):
    """The model's AUC less brute force over the labels so far, and less the final AUC. None if it shows none."""
    (policy,), now = report["label_policy"], FIRST_DAY + day * DAY
    if (shown := next((each["auc"] for each in report["models"] if each["window"] == str(WINDOW)), None)) is None:
        return None
    has_label = pl.col("known") < now
    if policy["release"] == "on_label":
        rows = final = rows.filter(has_label).sort("known", maintain_order=True).tail(WINDOW)
    else:
        rows = rows.filter(pl.col("time") + policy["wait"] <= now)
        final, rows = rows, (rows if policy["missing"] == "negative" else rows.filter(has_label)).tail(WINDOW)
        final = final.filter(pl.col("time") >= rows["time"][0])
    so_far = roc_auc_score((rows["known"] < now) & (rows["label"] == 1), rows["score"])
    return abs(shown - so_far), shown - roc_auc_score(final["label"], final["score"])


def figures(runs=RUNS):
    """Each run ends on another day. The signals are off, since they change no figure and take most of the time."""
    for name, way in WAYS.items():
        chosen, found, known = Counter(), [], []
        for run, day in enumerate(np.geomspace(*((3, 20) if name == "clicks" else (30, 200)), runs).round().tolist()):
            rows = simulate([1, run], way, int(day), **TRAFFIC)
            chosen[choice(report := replayed(rows, day, WITHOUT_SIGNALS))] += 1
            if both := errors(report, rows, day):
                found.append(both)
                known.append(day)
        exact, bias = np.abs(found).max(axis=0)
        detail = f"{dict(chosen)}; shown from day {min(known):g}; {exact:.1g} from brute force"
        yield Result(f"{name}: furthest from the final AUC", bias, "", detail, at_most=0.015)


def few_labels(runs=RUNS):
    """How far the first AUCs of a quiet model are from the final one, and how many are held back."""
    for name, a_day in product(("high scores sooner", "unrelated delays"), (10, 50, 300)):
        gaps, days = [], np.linspace(10, 150, 2 * runs).round().tolist()
        for run, day in enumerate(days):
            rows = simulate([6, run], WAYS[name], int(day), a_day, prevalence=0.1)
            report = replayed(rows, day, WITHOUT_SIGNALS)
            if shown := next((each["auc"] for each in report["models"] if each["window"] == str(WINDOW)), None):
                counted = rows.filter(
                    pl.col("time") + (report["label_policy"][0]["wait"] or 0) <= FIRST_DAY + day * DAY
                )
                gaps.append((day, shown - roc_auc_score(counted["label"], counted["score"])))
        (first, _), bias = gaps[0], np.mean([gap for _, gap in gaps])
        detail = f"shown in {len(gaps)} of {len(days)}, from day {first:g}"
        yield Result(f"{name}, {a_day} a day: mean gap", abs(bias), "", detail, at_most=0.015)


def false_pages(runs=RUNS):
    """The runs of each change take the ways in turn."""
    for number, (change, how) in enumerate(CHANGES.items()):
        paged, worst = [], 0.0
        for run in range(runs):
            name = list(WAYS)[run % len(WAYS)]
            rows = simulate([2, number, run], WAYS[name], YEAR, **TRAFFIC | how)
            report = replayed(rows, YEAR)
            paged += [name] * bool(pages(report))
            worst = max(worst, abs(errors(report, rows, YEAR)[1]))
        detail = f"of {runs}: {paged}; at most {worst:.3f} from the final AUC"
        yield Result(f"{change}: runs that page in a year", len(paged), "", detail, at_most=runs / 20)


def fraud_rows(seed):
    return simulate(seed, WAYS["positives, log-normal"], FALLS_ON + 30, fall=(FALLS_ON, 0.8), **FRAUD)


def fraud(runs=RUNS, configs=("{}", EXPERT)):
    for config in configs:
        found = (pages(replayed(fraud_rows([3, run]), FALLS_ON + 30, config)) for run in range(runs))
        delays = [min(each, default=np.inf) - FALLS_ON for each in found]
        what = f"Fraud, {'an expert' if config == EXPERT else 'no config'}: a fall of 0.10 pages in a median of"
        detail = f"{runs} runs, from {min(delays):.0f} to {max(delays):.0f}"
        yield Result(what, float(np.median(delays)), " days", detail, at_most=12)


def lived(rows, days, step):
    """Yields the day and the report."""
    with TemporaryDirectory() as folder:
        rig = Rig(Path(folder), now=FIRST_DAY)
        for day in live(rig, rows, days, step):
            yield day, rig.report()
        rig.close()


def daemons(names=WAYS, step=5):
    """Only a daemon chooses again and again. Each takes another of the changes."""
    for name in names:
        number = list(WAYS).index(name)
        change, how = list(CHANGES.items())[(number + 4) % len(CHANGES)]
        rows, choices, worst = simulate([4, number], WAYS[name], YEAR, **TRAFFIC | how), [], 0.0
        for day, report in lived(rows, YEAR, step):
            choices.append((choice(report), day))
            if day % 20 == 0 or choices[-1][0] != choices[-2:][0][0]:
                worst = max(worst, abs((errors(report, rows, day) or (0, 0))[1]))
        course = ", ".join(f"{chosen} (day {next(own)[1]:g})" for chosen, own in groupby(choices, lambda both: both[0]))
        detail = f"{course}; at most {worst:.3f} from the final AUC"
        yield Result(f"Daemon, {name}, {change}: pages", len(pages(report)), "", detail, at_most=0)


def fraud_daemon():
    with TemporaryDirectory() as folder:
        rig, rows = Rig(Path(folder), now=FIRST_DAY), fraud_rows(5)
        for _ in *live(rig, rows, FALLS_ON, 10), *live(rig, rows, FALLS_ON + 20):
            pass
        delay = min(pages(rig.report()), default=np.inf) - FALLS_ON
        rig.close()
    yield Result("Daemon, fraud: a fall of 0.10 pages after", delay, " days")


def run():
    for part in figures, few_labels, false_pages, fraud, daemons, fraud_daemon:
        yield from part()
