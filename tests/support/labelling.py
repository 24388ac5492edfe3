"""Traffic whose labels come in each of the usual ways, and a daemon that lives through it with no config."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import polars as pl
from scipy import special

from aucwatch.commit.submission import Submission
from aucwatch.decode import parse_body
from tests.support.daemon import START
from tests.support.rig import DAY

FIRST_DAY = START // DAY * DAY


def _log_normal(median, sigma=0.8):
    return lambda lateness: median * np.exp(sigma * lateness)


def _fixed(days):
    return lambda lateness: np.full(len(lateness), float(days))


@dataclass(frozen=True)
class Labelling:
    positives: Callable
    """Days of delay, from a standard normal."""
    negatives: Callable | None = None
    haste: float = 0.0
    """The correlation of a positive's score with its coming soon."""
    share: float = 1.0
    """Of the labels, those that ever come."""
    batches: int = 0
    """Labels come every so many days."""


WAYS = {
    "unrelated delays": Labelling(_log_normal(12), _log_normal(12)),
    "a sample of 5%": Labelling(_log_normal(3), _log_normal(3), share=0.05),
    "all after 30 days": Labelling(_fixed(30), _fixed(30)),
    "nightly": Labelling(_fixed(0), _fixed(0), batches=1),
    "high scores sooner": Labelling(_log_normal(12), _log_normal(12), haste=0.8),
    "negatives at 30 days": Labelling(lambda z: np.minimum(_log_normal(8)(z), 30), _fixed(30), haste=0.35),
    "positives, log-normal": Labelling(_log_normal(25), haste=0.35),
    "positives, gamma": Labelling(lambda z: 15 * special.gammaincinv(2, special.ndtr(z)), haste=0.35),
    "positives, monthly": Labelling(_log_normal(10), haste=0.35, batches=30),
    "clicks": Labelling(_log_normal(3 / 1440)),
}


def simulate(
    seed, way, days, a_day=3000, prevalence=0.05, auc=0.85, fall=None, weekly=False, growth=1, stop=None, slower=None
):
    """A row for each prediction. `known` is when its label comes, and is infinite if it never does.

    `fall` is a day and the AUC from then on, under a new version. Traffic ends `growth` times as heavy as it began. No
    label comes between the two days of `stop`. From the day `slower`, delays are twice as long.
    """
    rng = np.random.default_rng(seed)
    counts = (a_day * growth ** (np.arange(days) / days)).astype(int)
    day = np.concatenate([number + np.arange(count) / count for number, count in enumerate(counts)])
    label, noise = rng.random(len(day)) < prevalence, rng.standard_normal(len(day))
    fallen = day >= (fall[0] if fall else np.inf)
    skill = 2**0.5 * np.array([NormalDist().inv_cdf(each) for each in (auc, fall[1] if fall else auc)])
    haste = way.haste * label
    lateness = -haste * noise + np.sqrt(1 - haste**2) * rng.standard_normal(len(day))
    delay = np.full(len(day), np.inf)
    for rows, delays in (label, way.positives), (~label, way.negatives):
        if delays:
            delay[rows] = delays(lateness[rows])
    known = day + np.where(rng.random(len(day)) < way.share, delay, np.inf) * np.where(day >= (slower or np.inf), 2, 1)
    if way.batches:
        known = (np.floor(known / way.batches) + 1) * way.batches
    if stop:
        known[(known >= stop[0]) & (known < stop[1])] = stop[1]
    return pl.DataFrame(
        {
            "id": np.arange(len(day)),
            "version": (day // 7).astype(int) if weekly else fallen.astype(int),
            "score": noise + skill[fallen.astype(int)] * label,
            "time": (FIRST_DAY + day * DAY).round(),
            "label": label.astype(int),
            "known": (FIRST_DAY + known * DAY).round(),
        }
    )


def files(rows, start=-np.inf, end=np.inf):
    """The scores and the labels that come in a span of time."""
    scores = rows.filter(pl.col("time") >= start, pl.col("time") < end).drop("label", "known")
    labels = rows.filter(pl.col("known") >= start, pl.col("known") < end).select("id", "label", time="known")
    return scores, labels.sort("time")


def send(rig, *frames):
    for frame in frames:
        if len(frame):
            raw = parse_body(frame.write_csv().encode(), "text/csv", rig.config.mapping, rig.config.settings)
            assert not rig.recorder.record([Submission("test, line", [raw])])[0].rejected


def live(rig, rows, days, step=1):
    """Send each step's events as it ends, and yield the day. The rig must start at `FIRST_DAY`."""
    for day in np.arange(round((rig.now - FIRST_DAY) / DAY) + step, days + step / 2, step).tolist():
        start, rig.now = rig.now, FIRST_DAY + day * DAY
        send(rig, *files(rows, start, rig.now))
        rig.advance(0)
        yield day
