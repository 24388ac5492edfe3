"""What a validator judges a model by: its Gini by window, vintage and age, each rated against its reference."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any, Literal

from msgspec import Struct, structs

from aucsketch.figures import CHAMPION_FIGURES, Band
from aucwatch.config.model import GiniThresholds, ModelSettings
from aucwatch.config.values import parse_duration
from aucwatch.export.bands import read_bands
from aucwatch.export.cautions import Status, is_whole, origin_of
from aucwatch.export.cohorts import CohortFigures, cohort_figures
from aucwatch.export.figures import WindowFigures, window_figures
from aucwatch.export.models import Models
from aucwatch.export.view import View
from aucwatch.monitor.signals import ReferenceStatus
from aucwatch.monitor.stream import Stream

FEWEST = 20
"""Pairs of each class. With fewer, even the interval cannot be trusted."""
GUESSING = 0.05
"""A Gini up to this is no better than guessing, whatever the reference: one learned from guesses would excuse it."""
REFERENCE_PAIRS = 400
"""Of each class, where the first vintages serve as the reference. The Gini is then good to about 0.05."""
SHOWN_VINTAGES, SHOWN_VERSIONS = 60, 8
_ROUNDING = 1e-12
_NAME_LENGTHS = {"month": len("2025-01"), "hour": len("2025-01-31T00:00")}

Rating = Literal["red", "amber", "green", "incomplete", "too few", "no reference"]
COLOURS = ("red", "amber", "green")
Remark = Literal["", "could be chance", "could be guessing", "no better than guessing", "worse than guessing"]
Figures = Mapping[str, Any]
Name = tuple[str, str]
"""A model and a segment."""


class Gini(Struct):
    name: str
    """Of the window or the vintage."""
    version: str
    horizon: str | None
    positives: int
    negatives: int
    gini: float | None
    lower: float | None
    upper: float | None
    reference: float | None
    rating: Rating = "no reference"
    remark: Remark = ""

    @property
    def pairs(self) -> int:
        return self.positives + self.negatives

    @property
    def is_clearly_low(self) -> bool:
        return self.rating == "red" or (self.rating == "amber" and not self.remark)


def rated(name: str, figures: Figures, reference_auc: float | None, thresholds: GiniThresholds) -> Gini:
    """`figures` is a row of the report's `windows`, `periods` or `cohorts`."""
    aucs = figures["auc"], figures["auc_lower"], figures["auc_upper"], reference_auc
    gini, lower, upper, reference = (None if auc is None else 2 * auc - 1 for auc in aucs)
    counts = int(figures["positives"]), int(figures["negatives"])
    row = Gini(name, figures["version"], figures.get("horizon"), *counts, gini, lower, upper, reference)
    if not figures.get("complete", True):
        row.rating = "incomplete"
    elif gini is None or lower is None or upper is None or min(counts) < FEWEST:
        row.rating = "too few"
    elif upper < GUESSING:
        row.rating, row.remark = "red", "worse than guessing" if upper < -GUESSING else "no better than guessing"
    elif reference is not None:
        fall = reference - gini + _ROUNDING
        if fall < thresholds.amber:
            row.rating, row.remark = ("green", "") if lower > GUESSING else ("amber", "could be guessing")
        elif upper >= reference:
            row.rating, row.remark = "amber", "could be chance"
        else:
            row.rating = "red" if fall >= thresholds.red else "amber"
    return row


def auc_of_first(vintages: Sequence[Figures]) -> float | None:
    """The mean AUC of the first complete vintages, by their comparisons. None until they hold enough pairs."""
    positives = negatives = comparisons = wins = 0
    for row in sorted(vintages, key=lambda row: row["period"]):
        if row["complete"] and row["auc"] is not None:
            positives, negatives = positives + row["positives"], negatives + row["negatives"]
            comparisons += row["positives"] * row["negatives"]
            wins += row["positives"] * row["negatives"] * row["auc"]
            if min(positives, negatives) >= REFERENCE_PAIRS:
                return float(wins / comparisons)
    return None


def worst(rows: Iterable[Gini]) -> Gini | None:
    """Of those that have a colour."""
    coloured = (row for row in rows if row.rating in COLOURS)
    return min(coloured, key=lambda row: (COLOURS.index(row.rating), not row.is_clearly_low, row.gini), default=None)


def latest_judged(rows: Sequence[Gini]) -> Gini | None:
    """Vintages' names sort by time. Where several versions served in one, the worst stands for it."""
    latest = max((row.name for row in rows if row.rating in COLOURS and row.name[0].isdigit()), default=None)
    return worst(row for row in rows if row.name == latest)


class Age(Struct, frozen=True):
    horizon: str | None
    """None stands for all the labels that came."""
    reference: float | None
    """A Gini."""
    origin: str
    """Of the reference, in words."""
    is_own: bool
    """Whether that is the model's own reference, and not one made for this age."""


class Vintages(Struct):
    ages: list[Age]
    """Ascending."""
    rows: list[Gini]
    """By period."""
    decide: bool = True
    """Whether somebody chose their length. Those that nobody asked for are many and small, so some are always low."""

    @property
    def main(self) -> Age | None:
        """The longest age to which the model's own reference applies, or else the longest."""
        return max(reversed(self.ages), key=lambda age: age.is_own, default=None)

    def at(self, age: Age | None) -> list[Gini]:
        return [row for row in self.rows if age and row.horizon == age.horizon]

    def latest(self) -> tuple["Vintages", int]:
        """The latest complete and the latest incomplete ones, so that neither crowds out the other; and the rest."""
        names = {row.name for row in self.rows}
        young = {row.name for row in self.rows if row.rating == "incomplete"}
        shown = {*sorted(names - young)[-SHOWN_VINTAGES:], *sorted(young)[-SHOWN_VINTAGES:]}
        return structs.replace(self, rows=[row for row in self.rows if row.name in shown]), len(names - shown)


class Subject(Struct):
    """One model, or one class of a multiclass model."""

    model: str
    segment: str
    thresholds: GiniThresholds
    reference: ReferenceStatus | None
    champion: str | None
    """None unless that version has sent events."""
    weighted: bool
    alert_rate: float
    version: str
    """The one whose bands and score PSI are shown."""
    version_count: int
    window_age: Age
    windows: list[Gini]
    """Of the champion, or else of the versions in use."""
    rival_windows: list[Gini]
    """Of the challengers in use."""
    vintages: Vintages
    ages: Vintages
    band_window: str
    bands: list[Band]
    score_psi: float | None
    features: list[dict[str, Any]]
    challengers: list[dict[str, Any]]
    statuses: list[Status]
    """Of the model as a whole, and then of `version`."""

    @property
    def fullest(self) -> Gini:
        return max(reversed(self.windows), key=lambda row: row.pairs)


def read_subjects(view: View, periods: Sequence[WindowFigures] | None) -> Iterator[Subject]:
    """Without `periods`, the vintages are the cohorts."""
    streams, cohorts = defaultdict[Name, list[Stream]](list), defaultdict[Name, list[CohortFigures]](list)
    for stream in view.streams:
        if stream.binary and is_whole(stream.key.segment, stream.settings):
            streams[stream.key.model, stream.key.segment].append(stream)
    view = copy(view)
    view.model_streams = [stream for own in streams.values() for stream in own]
    view.cohort_names = [name for name in view.cohort_names if name in streams]
    for cohort in cohort_figures(view):
        cohorts[cohort.model, cohort.segment].append(cohort)
    asked = defaultdict[Name, list[Figures]](list)
    for row in periods or ():
        if (name := (row.stream.model, row.stream.segment)) in streams:
            asked[name].append(row.as_json())
    models, references = Models(view), {(each.model, each.segment): each for each in view.references()}
    for name, own in streams.items():
        early = {row.horizon: row.reference_auc for row in models.horizons if (row.model, row.segment) == name}
        rater = _Rater(own[0].settings, references.get(name), early)
        yield _subject(view, own, models, rater, cohorts[name], None if periods is None else asked[name])


class _Rater:
    """Finds the reference of each age. Labels that have had longer to come give another Gini, so each needs its own."""

    def __init__(
        self, settings: ModelSettings, reference: ReferenceStatus | None, early: Mapping[str, float | None]
    ) -> None:
        self.settings, self.reference = settings, reference
        labels, is_given = settings.labels, reference is not None and reference.origin != "learned"
        self._wait = math.inf if labels.undecided else labels.wait
        """The age that the reference is of."""
        if is_given and labels.release == "on_label" and "wait" in labels.auto:
            self._wait = 0.0  # Quick labels are like slow ones, so it holds at every age.
        self._early = {parse_duration(name): auc for name, auc in early.items()}

    def own_age(self, horizon: str | None) -> Age:
        if self.reference is None or self.reference.auc is None:
            return Age(horizon, None, "no reference", True)
        return Age(horizon, 2 * self.reference.auc - 1, origin_of(self.reference), True)

    def vintages(self, rows: Sequence[Figures], decide: bool) -> Vintages:
        seconds = {name: parse_duration(name) if name else self._wait for name in {row.get("horizon") for row in rows}}
        ages = {}
        for name in sorted(seconds, key=seconds.__getitem__):
            # Asking for another age must not move a reference. Where the wait is no age, none has the better claim.
            if seconds[name] == self._wait or (seconds[name] > self._wait and self._wait not in seconds.values()):
                ages[name] = self.own_age(name)
            else:
                auc = self._early.get(seconds[name]) or auc_of_first([row for row in rows if row["horizon"] == name])
                gini = None if auc is None else 2 * auc - 1
                ages[name] = Age(name, gini, "no reference" if gini is None else "from the first vintages", False)
        found_rows = (self.rate(row["period"], row, ages[row.get("horizon")]) for row in rows)
        return Vintages(list(ages.values()), sorted(found_rows, key=lambda row: (row.name, row.version)), decide)

    def rate(self, name: str, figures: Figures, age: Age) -> Gini:
        auc = None if age.reference is None else (age.reference + 1) / 2
        return rated(name, figures, auc, self.settings.gini_thresholds)


def _subject(
    view: View,
    streams: Sequence[Stream],
    models: Models,
    rater: _Rater,
    cohorts: Sequence[CohortFigures],
    periods: Sequence[Figures] | None,
) -> Subject:
    """`streams` are the versions of one model and segment. `cohorts` and `periods` are theirs."""
    (model, _, segment), settings = streams[0].key, streams[0].settings
    newest = sorted(
        streams, key=lambda stream: ((own := view.versions[stream.key[:2]]).first_scored, own.serial), reverse=True
    )
    champion = next((stream for stream in streams if stream.key.version == settings.champion), None)
    rivals = [stream for stream in newest if champion and stream is not champion]
    judged = [champion] if champion else _in_use(view, newest)
    shown = max(judged, key=lambda stream: len(stream.windows[fullest_window(stream)]))
    status = view.signals([shown])[shown.key]
    whole = [row for row in models.signals if (row.model, row.segment) == (model, segment)]

    def vintages(rows: Iterable[Figures], decide: bool) -> Vintages:
        return rater.vintages([row for row in rows if not champion or row["version"] == settings.champion], decide)

    cohort_rows = (structs.asdict(row) | {"period": _period_name(row, settings)} for row in cohorts)
    by_cohort = vintages(cohort_rows, decide=settings.labels.cohort != "auto")
    asked = by_cohort if periods is None else vintages(periods, decide=True)
    ages = asked if any(age.horizon for age in asked.ages) else by_cohort
    window_age = rater.own_age(None)

    def windows(chosen: Iterable[Stream]) -> list[Gini]:
        return [rater.rate(row.window, row.as_json(), window_age) for row in window_figures(view, view.windows(chosen))]

    return Subject(
        model,
        segment,
        settings.gini_thresholds,
        rater.reference,
        settings.champion if champion else None,
        settings.weighted,
        settings.alert_rate,
        shown.key.version,
        len(streams),
        window_age,
        windows(judged),
        rival_windows=windows(stream for stream in rivals if _serves(view, stream)),
        vintages=asked,
        ages=ages,
        band_window=fullest_window(shown),
        bands=next(read_bands(view, [(shown, fullest_window(shown))]))["bands"],
        score_psi=status.score_psi,
        features=[row for row in models.features if row["model"] == model],
        challengers=[
            row.labels | {key: row.figures.get(key) for key in CHAMPION_FIGURES} | {"standing": standing(row.figures)}
            for row in window_figures(view, [(stream, fullest_window(stream)) for stream in rivals[:SHOWN_VERSIONS]])
        ],
        statuses=[*((row.firing, row.unarmed) for row in whole), (status.firing, status.unarmed)],
    )


def standing(figures: Mapping[str, float]) -> str:
    """A challenger against the champion, by the 95% interval of their difference."""
    if "champion_difference_lower" not in figures:
        return "no clear gap" if "champion_p_value" in figures else "not tested"
    if figures["champion_difference_lower"] > 0:
        return "better"
    return "worse" if figures["champion_difference_upper"] < 0 else "no clear gap"


def _serves(view: View, stream: Stream) -> bool:
    return view.versions[stream.key[:2]].serial not in view.superseded


def _in_use(view: View, newest: Sequence[Stream]) -> list[Stream]:
    """The versions that serve and, while those have too few pairs to rate, one that came before."""

    def size(stream: Stream) -> int:
        window = stream.windows[fullest_window(stream)]
        return min(window.positives, window.negatives)

    serving, sizes = [each for each in newest if _serves(view, each)], view.copies(newest, size)
    paired = [(stream, found) for stream, found in zip(newest, sizes, strict=True) if found]
    if any(found >= FEWEST for stream, found in paired if stream in serving):
        return serving
    # With slow labels, the newest to have pairs may have only its first few.
    earlier = [both for both in paired if both[0] not in serving][:2]
    before = max(earlier, key=lambda both: min(both[1], REFERENCE_PAIRS), default=None)
    return serving + ([before[0]] if before else []) or [newest[0]]


def fullest_window(stream: Stream) -> str:
    """Of windows that hold as many pairs, the last: in a replay, `all`."""
    return max(reversed(stream.windows), key=lambda name: len(stream.windows[name]))


def _period_name(cohort: CohortFigures, settings: ModelSettings) -> str:
    length = _NAME_LENGTHS.get(settings.labels.period, len("2025-01-31"))
    return (cohort.start or "undated")[:length].replace("T", " ")
