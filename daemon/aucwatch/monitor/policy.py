"""Choose how a model's labels count, from how they have come. docs/labels.md gives the reasons.

1. If only positives are reported, the rest are negatives once they have matured.
2. If a label's delay goes with its class, or with its score, quick labels are unlike slow ones, so pairs mature first.
3. Otherwise each pair counts as it comes.

The wait is the age by which 95% of each class's labels have come. Every choice needs more evidence to be undone than to
be kept, so that it does not flap.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec import Struct, structs

from aucsketch.arrays import Flags, Floats, Ints, groups
from aucwatch.config.model import DAY, HOUR, MINUTE, Labels, ModelSettings
from aucwatch.history.rules import CORRECTS, DATED
from aucwatch.history.snapshot import Snapshot, Standing
from aucwatch.history.table import Table

LADDER = (
    0.0,
    *(count * MINUTE for count in (1, 5, 15)),
    *(count * HOUR for count in (1, 3, 6, 12)),
    *(count * DAY for count in (1, 2, 3, 5, 7, 10, 14, 21, 30, 45, 60, 90, 120, 180, 270, 365, 545, 730, 1095)),
)
_SAMPLE, _STRATA = 100_000, 20
_FEWEST_POSITIVES, _FEWEST_LABELS, _ENOUGH_OF_A_CLASS = 20, 200, 50
_SHARE_IN_TIME, _MOST_LATE = 0.95, 0.07
_WATCHED = 1.5
"""The wait is known once predictions have been watched for so many times as long."""
_HARMLESS, _ERRORS = 0.05, 3.5
"""A rank correlation counts when it is so many standard errors beyond the harmless."""
_FIRST_GUESS = 90 * DAY

Cause = Literal["quick", "alike", "positives", "biased"]


class Policy(Struct, frozen=True):
    cause: Cause
    wait: float
    learned: bool = False
    """Until then `wait` only sets the scale of the cohorts."""
    slow: bool = False
    sampled: bool = False

    def over(self, stated: Labels, is_binary: bool) -> Labels:
        """A stated value wins, and the others fit it."""
        labels, auto = stated, stated.auto
        if "release" in auto and self.cause in ("positives", "biased"):
            labels = structs.replace(labels, release="on_maturity")
        if "missing" in auto and self.cause == "positives" and labels.release == "on_maturity" and is_binary:
            labels = structs.replace(labels, missing="negative")
        if "wait" in auto and (labels.release == "on_maturity" or self.slow):
            least = stated.wait if labels.release == "on_label" else 0.0
            wait = max(self.wait, least, *(each.seconds for each in stated.horizons or ()))
            labels = structs.replace(labels, wait=wait, learned=self.learned, undecided=not self.learned)
        at_once = labels.release == "on_label"
        return structs.replace(labels, slow=self.slow and at_once, sampled=self.sampled and labels.missing == "drop")


def judges_alike(old: Labels, new: Labels) -> bool:
    """Whether a reference that was learned under one policy holds under the other. A learned wait moves little."""
    waits = [each.wait for each in (old, new) if "wait" not in each.auto or each.release == "on_maturity"]
    both_learned = "wait" in old.auto and "wait" in new.auto
    return (old.release, old.missing) == (new.release, new.missing) and (both_learned or len(set(waits)) < 2)


def explained(labels: Labels, policy: Policy | None) -> str:
    """What is in force and why, in one sentence."""
    cause, wait = policy and policy.cause, spoken(labels.wait)
    if labels.release == "on_label":
        what = "each pair counts as soon as its label comes"
        what += "" if "wait" in labels.auto else f", if that is within {wait}"
    else:
        rest = ", as a negative if it has no label" if labels.missing == "negative" else ""
        what = f"a prediction counts {f'once it is {wait} old' if labels.wait else 'at once'}{rest}"
        if labels.undecided:
            what = f"a prediction will count once it has matured{rest}, and how long that takes is not yet known"
    if "missing" in labels.auto and labels.missing == "negative":
        return f"Only positives are reported, so {what}."
    if "release" not in labels.auto or labels.missing == "negative":
        return f"As the config says, {what}."
    why = {
        "positives": "Only positives have been reported",
        "biased": "Quick labels differ from slow ones",
        "alike": "Quick labels are like slow ones",
    }
    return f"{why.get(cause or '', 'Nothing shows that quick labels differ from slow ones')}, so {what}."


def spoken(seconds: float) -> str:
    units = (DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")
    length, unit = next((each for each in units if seconds % each[0] == 0), (1.0, "second"))
    return f"{seconds / length:g} {unit}{'s' * (seconds != length)}"


@dataclass(slots=True)
class _Labels:
    """A sample of first labels. Complete pairs and ignored labels say nothing of how labels come."""

    age: Floats
    """Of the prediction."""
    delay: Floats
    outcome: Ints
    score: Floats
    version: Ints

    def __getitem__(self, rows: Flags) -> "_Labels":
        return _Labels(*(getattr(self, name)[rows] for name in self.__slots__))

    def slowest(self, share: float) -> float:
        """The age by which this share of each class had come."""
        found = [np.quantile(self.delay[at], share, method="higher") for _, at in groups(self.outcome)]
        return float(max(found, default=0.0))


def choose(snapshot: Snapshot, settings: ModelSettings, now: float, before: Policy | None) -> Policy | None:
    """None while there is too little to go by."""
    if before and before.learned and now - snapshot.since < before.wait:
        return before  # It was learned from a longer history than is left.
    labels, stride = _first_labels(snapshot, now)
    if len(labels.age) * stride < _FEWEST_POSITIVES:
        return before
    sample = snapshot.read(_evenly(snapshot.predictions)[0])
    sample = sample[np.flatnonzero(~sample.is_pair & (sample.version != 0))]
    if not len(sample):
        return before
    ages, has_label = _ages(sample.time, now), sample.labels().given

    negatives, was = float(np.mean(labels.outcome == 0)), before and before.cause
    only_positives = negatives <= (0.03 if was == "positives" else 0.01) and settings.classes is None
    # Where positives are the rule, most predictions have a label.
    only_positives &= was == "positives" or has_label.mean() < 0.5
    if not only_positives and len(labels.age) * stride < _FEWEST_LABELS and settings.labels.release == "on_label":
        return Policy("biased", before.wait, before.learned) if before and was != "quick" and was != "alike" else before

    # The oldest tenth of the predictions, or as many more as it takes to hold enough of each class.
    enough = [np.sort(labels.age[at])[-_ENOUGH_OF_A_CLASS:][0] for _, at in groups(labels.outcome) if len(at) >= 5]
    watched = float(min(np.quantile(ages, 0.9, method="lower"), *enough, math.inf))
    oldest, share = labels[labels.age >= watched], float(has_label[ages >= watched].mean())
    needed = oldest.slowest(_SHARE_IN_TIME)
    learned = watched >= _WATCHED * needed or share >= 0.99 or bool(before and before.learned and was == "biased")
    learned |= bool(before and before.learned and was == "positives" and only_positives)
    if learned:
        wait = _settled(labels, oldest, before.wait if before and before.learned else None)
    else:
        wait = _rung(max(_FIRST_GUESS, _WATCHED * float(ages.max())))

    slow = needed >= (DAY / 2 if before and before.slow else DAY)
    if only_positives:
        return Policy("positives", wait, learned, slow)
    sampled = (
        learned and share < (0.9 if before and before.sampled else 0.8) and len(labels.age) * stride >= _FEWEST_LABELS
    )
    if labels.slowest(_SHARE_IN_TIME) < MINUTE:
        return Policy("quick", wait, learned, False, sampled)
    return Policy("biased" if _is_biased(labels, was == "biased") else "alike", wait, learned, slow, sampled)


def _evenly(table: Table) -> tuple[Ints, int]:
    stride = len(table) // _SAMPLE + 1
    parts = [np.arange(part.first, min(part.end, table.end), stride) for part in table.parts]
    return np.concatenate([np.empty(0, np.int64), *parts]), stride


def _ages(time: Floats, now: float) -> Floats:
    """A prediction with no time has had all the time that it needs."""
    return np.nan_to_num(now - time, nan=LADDER[-1], neginf=LADDER[-1]).clip(0)


def _first_labels(snapshot: Snapshot, now: float) -> tuple[_Labels, int]:
    numbers, stride = _evenly(snapshot.labels.table)
    if len(numbers):
        targets = snapshot.labels.targets(snapshot.labels.table.take(numbers), snapshot.predictions)
        numbers, predictions = numbers[targets >= 0], snapshot.read(targets[targets >= 0])
    if not len(numbers):
        return _Labels(*[np.empty(0)] * 5), stride  # type: ignore[arg-type]
    first = Standing.of(predictions, numbers)
    kept = (first.previous < 0) & (first.outcome >= 0) & (first.flags & CORRECTS == 0) & ~predictions.is_pair
    kept &= predictions.version != 0
    # Two old files that are uploaded together say nothing about delays.
    uploaded = (first.flags & DATED == 0) & (predictions.arrival > predictions.time + HOUR) & (first.delay < HOUR)
    if np.count_nonzero(kept & ~uploaded) >= _FEWEST_LABELS:
        kept &= ~uploaded
    score = predictions.score
    if (classes := predictions.class_scores) is not None:
        score = classes[np.arange(len(classes)), first.outcome.clip(0)]
    columns = _ages(predictions.time, now), first.delay * ~uploaded, first.outcome, score
    return _Labels(*columns, predictions.version.astype(np.int64))[kept], stride


def _rung(seconds: float) -> float:
    return next((rung for rung in LADDER if seconds <= rung), LADDER[-1])


def _settled(labels: _Labels, oldest: _Labels, before: float | None) -> float:
    """Delays may have grown since the oldest, so the latest predictions that are old enough have a say too."""
    wait = _rung(oldest.slowest(_SHARE_IN_TIME)) if before is None else before
    recent = labels[(labels.age >= _WATCHED * wait) & (labels.age <= max(4 * wait, DAY))]
    enough = [
        oldest,
        *[recent] * bool(len(recent.age) and np.bincount(recent.outcome)[np.unique(recent.outcome)].min() >= 100),
    ]
    if max(each.slowest(1 - _MOST_LATE) for each in enough) > wait:
        return _rung(max(each.slowest(_SHARE_IN_TIME) for each in enough))
    shorter = _rung(max(each.slowest(0.98) for each in enough))
    return shorter if shorter <= wait / 2 else wait


def _is_biased(labels: _Labels, was_biased: bool) -> bool:
    """Young predictions lack their slow labels, and versions differ in scale. So each is ranked among its like."""
    strata = labels.version * _STRATA + np.quantile(labels.age, np.arange(1, _STRATA) / _STRATA).searchsorted(
        labels.age
    )
    delay, found = _ranks(labels.delay, strata), []
    for _, at in groups(labels.outcome):
        rest = 1 - len(at) / len(delay)
        if rest > 0:
            found.append((delay[at].mean() / rest, math.sqrt(1 / (3 * len(at) * rest))))
        both = _ranks(labels.delay[at], strata[at]) * _ranks(labels.score[at], strata[at])
        found.append((3 * both.mean(), math.sqrt(1 / len(at))))
    if was_biased:
        return any(abs(correlation) > _HARMLESS + error or error > _HARMLESS for correlation, error in found)
    return any(abs(correlation) > _HARMLESS + _ERRORS * error for correlation, error in found)


def _ranks(values: Floats, strata: Ints) -> Floats:
    """From -1 to 1 within each stratum, with ties sharing their mean."""
    ranks = np.empty(len(values))
    for _, at in groups(strata):
        order = at[values[at].argsort()]
        ascending = values[order]
        ranks[order] = (ascending.searchsorted(ascending) + ascending.searchsorted(ascending, "right")) / len(at) - 1
    return ranks
