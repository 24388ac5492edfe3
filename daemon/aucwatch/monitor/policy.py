"""Choose how a model's labels count, from how they have come. docs/methods/how-it-works.md gives the reasons.

1. If only positives are reported, the rest are negatives once they have matured.
2. If a label's delay goes with its class, or with its score, quick labels are unlike slow ones, so pairs mature first.
3. That is hardest to see in a model's first labels, which it biases most. So where labels take days, pairs also mature
   first until the wait is known, or the labels are shown to be alike.
4. Otherwise each pair counts as it comes.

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
from aucwatch.events import NO_OUTCOME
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
_FEWEST_POSITIVES, _FEWEST_LABELS = 20, 200
_ENOUGH = 200
"""Labels of one class, to tell how slow its slowest are."""
_SHARE_IN_TIME, _MOST_LATE = 0.95, 0.07
_WATCHED = 1.5
"""The wait is known once predictions have been watched for so many times as long."""
_HARMLESS, _ERRORS = 0.05, 3.5
"""A rank correlation counts when it is so many standard errors beyond the harmless."""
_EXTREME = 0.98
"""On a scale of ranks from -1 to 1."""
_GUESSES = 90 * DAY, 180 * DAY, 365 * DAY, 730 * DAY

Cause = Literal["quick", "alike", "positives", "biased", "unproven"]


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
        if "release" in auto and self.cause in ("positives", "biased", "unproven"):
            labels = structs.replace(labels, release="on_maturity")
        if "missing" in auto and self.cause == "positives" and labels.release == "on_maturity" and is_binary:
            labels = structs.replace(labels, missing="negative")
        if "wait" in auto and (labels.release == "on_maturity" or self.slow):
            least = stated.wait if labels.release == "on_label" else 0.0
            # The config's horizons fit into the wait. Those of `replay --horizon` need not.
            ages = [each.seconds for each in stated.horizons or () if each.seconds <= stated.wait]
            wait = max(self.wait, least, *ages)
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
        "unproven": "Labels take days, and too few have come to show that quick ones are like slow ones",
        "alike": "Quick labels are like slow ones",
    }
    return f"{why.get(cause or '', 'Nothing shows that quick labels differ from slow ones')}, so {what}."


def spoken(seconds: float) -> str:
    units = (DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")
    length, unit = next((each for each in units if seconds % each[0] == 0), (1.0, "second"))
    return f"{seconds / length:g} {unit}{'s' * (seconds != length)}"


@dataclass(slots=True)
class _Sample:
    """Predictions, or their labels. Complete pairs, corrections and ignored labels say nothing of how labels come."""

    age: Floats
    """Of the prediction."""
    delay: Floats
    outcome: Ints
    score: Floats
    version: Ints

    def __len__(self) -> int:
        return len(self.age)

    def __getitem__(self, rows: Flags) -> "_Sample":
        return _Sample(*(getattr(self, name)[rows] for name in self.__slots__))

    @property
    def since(self) -> Floats:
        """How long ago each label came."""
        return (self.age - self.delay).clip(0)

    def slowest(self, share: float, errors: float = 0.0) -> float:
        """The age by which this share of each class had come, and so many standard errors more."""
        found = [0.0]
        for _, at in groups(self.outcome):
            more = errors * math.sqrt(share * (1 - share) / len(at))
            found.append(float(np.quantile(self.delay[at], min(share + more, 0.99), method="inverted_cdf")))
        return max(found)

    def strata(self) -> Ints:
        """Young predictions lack their slow labels, and versions differ in scale. So each is ranked among its like."""
        edges = np.quantile(self.age, np.arange(1, _STRATA) / _STRATA)
        return self.version * _STRATA + edges.searchsorted(self.age)


def choose(snapshot: Snapshot, settings: ModelSettings, now: float, before: Policy | None) -> Policy | None:
    """None while there is too little to go by."""
    if before and before.learned and now - snapshot.since < before.wait:
        return before  # It was learned from a longer history than is left.
    labels, count = _labels(snapshot, now)
    if count < _FEWEST_POSITIVES or not len(predictions := _predictions(snapshot, now)):
        return before
    was, has_label = before and before.cause, predictions.outcome != NO_OUTCOME
    # A few negatives may be strays. Where positives are merely the rule, most predictions have a label.
    negatives = np.mean(labels.outcome == 0)
    only_positives = negatives <= 0.03 if was == "positives" else negatives <= 0.01 and has_label.mean() < 0.5
    only_positives = bool(only_positives) and settings.classes is None

    # The oldest tenth of the predictions, or as many more as it takes to hold enough of each class.
    classes = [np.sort(labels.age[at])[len(at) // 2 :] for _, at in groups(labels.outcome) if len(at) >= 5]
    age = min([np.quantile(predictions.age, 0.9, method="lower"), *(ages[-_ENOUGH:][0] for ages in classes)])
    oldest, share = labels[labels.age >= age], float(has_label[predictions.age >= age].mean())
    needed, watched = oldest.slowest(_SHARE_IN_TIME, errors=1), max(float(age) - _pause(labels), 0.0)

    wait = _rung(needed) if watched >= _WATCHED * needed or share >= 0.99 else None
    if before and before.learned and only_positives == (was == "positives"):
        was_hasty = oldest.slowest(0.9) > before.wait and watched < 2 * _WATCHED * needed
        wait = wait if was_hasty else before.wait
    if learned := wait is not None:
        wait = _kept_up(labels, wait)
    else:
        wait = next((each for each in _GUESSES if needed <= each), LADDER[-1])

    slow = (wait if learned else needed) > DAY
    if only_positives:
        return Policy("positives", wait, learned, slow)
    # The windows would hold only the quickest labels, unless they reach back further than the history.
    at_once = settings.labels.release == "on_label"
    needs_proof = at_once and "release" in settings.labels.auto and slow and not learned and snapshot.since == -math.inf
    # With a reference to judge them by, months with no figure would cost more than a small bias.
    needs_proof &= settings.reference.auc is None and settings.reference.file is None
    if count < _FEWEST_LABELS and at_once and was is None and not needs_proof:
        return None
    sampled = learned and count >= _FEWEST_LABELS and share < (0.9 if before and before.sampled else 0.8)
    if labels.slowest(_SHARE_IN_TIME) < MINUTE:
        return Policy("quick", wait, learned, False, sampled)
    was_biased = was in ("biased", "positives")
    biased = _is_biased(labels, was_biased) or (not learned and (was_biased or _favours_extremes(predictions)))
    was_alike = before and before.slow and was == "alike"
    if needs_proof and not biased and not was_alike and _is_biased(labels, presumed=True):
        # Nor does anything show that a missing label is a negative.
        return Policy("unproven", wait, learned, slow, sampled=True)
    return Policy("biased" if biased else "alike", wait, learned, slow, sampled)


def _pause(labels: _Sample) -> float:
    """Time that shows nothing, since the feed may be down or between batches. It shows once it outlasts the feed."""
    silence = float(labels.since.min())
    return silence if silence <= 1.1 * (labels.age.max() - silence) else 0.0


def _kept_up(labels: _Sample, wait: float) -> float:
    """Delays change. The labels of each of the last three spans must say so, or the end of an outage would."""
    since = labels.since - labels.since.min()
    rarest = min((len(at) for _, at in groups(labels.outcome) if len(at) >= _ENOUGH), default=1)
    spans = since // max(wait / 3, DAY, since.max() * _ENOUGH / 4 / rarest)
    if len(latest := [labels[spans == each] for each in np.unique(spans)[:3]]) < 3:
        return wait
    if min(each.slowest(1 - _MOST_LATE) for each in latest) > wait:
        return _rung(min(each.slowest(_SHARE_IN_TIME) for each in latest))
    shorter = _rung(max(each.slowest(0.98) for each in latest))
    return shorter if shorter < wait / 2 else wait


def _evenly(table: Table) -> tuple[Ints, int]:
    stride = len(table) // _SAMPLE + 1
    parts = [np.arange(part.first, min(part.end, table.end), stride) for part in table.parts]
    return np.concatenate([np.empty(0, np.int64), *parts]), stride


def _ages(time: Floats, now: float) -> Floats:
    """A prediction with no time has had all the time that it needs."""
    return np.nan_to_num(now - time, nan=LADDER[-1], neginf=LADDER[-1]).clip(0)


def _predictions(snapshot: Snapshot, now: float) -> _Sample:
    some = snapshot.read(_evenly(snapshot.predictions)[0])
    some = some[np.flatnonzero(~some.is_pair & (some.version != 0))]
    labels, classes = some.labels(), some.class_scores
    outcome, score = (
        np.where(labels.given, labels.outcome, NO_OUTCOME),
        some.score if classes is None else classes.max(1),
    )
    return _Sample(_ages(some.time, now), labels.delay, outcome, score, some.version.astype(np.int64))


def _labels(snapshot: Snapshot, now: float) -> tuple[_Sample, int]:
    """Those that stand, since one that came out of order may have been another use's. With their number in all."""
    numbers, stride = _evenly(snapshot.labels.table)
    if len(numbers):
        targets = snapshot.labels.targets(snapshot.labels.table.take(numbers), snapshot.predictions)
        numbers, predictions = numbers[targets >= 0], snapshot.read(targets[targets >= 0])
    if not len(numbers):
        return _Sample(*[np.empty(0)] * 5), 0  # type: ignore[arg-type]
    own = Standing.of(predictions, numbers)
    stands = snapshot.labels.latest(predictions.numbers, snapshot.predictions) == numbers
    kept = stands & (own.outcome >= 0) & ((own.flags & CORRECTS == 0) | (own.previous < 0)) & ~predictions.is_pair
    kept &= predictions.version != 0
    # Two old files that are uploaded together say nothing about delays.
    uploaded = (own.flags & DATED == 0) & (predictions.arrival > predictions.time + HOUR) & (own.delay < HOUR)
    if np.count_nonzero(kept & ~uploaded) >= _FEWEST_LABELS:
        kept &= ~uploaded
    score = predictions.score
    if (classes := predictions.class_scores) is not None:
        score = classes[np.arange(len(classes)), own.outcome.clip(0)]
    columns = _ages(predictions.time, now), own.delay * ~uploaded, own.outcome, score
    return _Sample(*columns, predictions.version.astype(np.int64))[kept], int(np.count_nonzero(kept)) * stride


def _rung(seconds: float) -> float:
    return next((rung for rung in LADDER if seconds <= rung), LADDER[-1])


def _favours_extremes(predictions: _Sample) -> bool:
    """Whether the highest or lowest scores get their labels first. It shows long before slow labels can be compared."""
    has_label, strata = predictions.outcome != NO_OUTCOME, predictions.strata()
    usual, ranks = np.empty(len(predictions)), _ranks(predictions.score, predictions.version)
    for _, at in groups(strata):
        usual[at] = has_label[at].mean()
    for tail in ranks > _EXTREME, ranks < -_EXTREME:
        due, found = usual[tail].sum(), np.count_nonzero(has_label[tail])
        # The root of a count has a standard error of a half.
        if 2 * (math.sqrt(found) - math.sqrt((1 + _HARMLESS) * due)) > _ERRORS:
            return True
    return False


def _is_biased(labels: _Sample, presumed: bool) -> bool:
    """If it is `presumed`, it takes evidence to say no."""
    strata = labels.strata()
    delay, found = _ranks(labels.delay, strata), []
    for _, at in groups(labels.outcome):
        rest = 1 - len(at) / len(delay)
        if rest > 0:
            found.append((delay[at].mean() / rest, math.sqrt(1 / (3 * len(at) * rest))))
        both = _ranks(labels.delay[at], strata[at]) * _ranks(labels.score[at], strata[at])
        found.append((3 * both.mean(), math.sqrt(1 / len(at))))
    if presumed:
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
