"""What a validator judges a model by: its Gini by window, vintage and age, each rated against its reference."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct, structs

from aucsketch.figures import CHAMPION_FIGURES, Band
from aucwatch.config.model import GiniThresholds, ModelSettings
from aucwatch.config.values import parse_duration
from aucwatch.export.bands import read_bands
from aucwatch.export.cohorts import CohortFigures
from aucwatch.export.figures import window_figures
from aucwatch.export.models import Models
from aucwatch.export.view import View
from aucwatch.monitor.signals import ReferenceStatus
from aucwatch.monitor.signals.records import Unarmed
from aucwatch.monitor.stream import Stream

FEWEST = 20
"""Pairs of each class. With fewer, even the interval cannot be trusted."""
SHOWN_VINTAGES = 60
REFERENCE_PAIRS = 400
"""Of each class, where the first vintages serve as the reference. The Gini is then good to about 0.05."""
_ROUNDING = 1e-12

Rating = Literal["red", "amber", "green", "incomplete", "too few", "no reference"]
COLOURS = ("red", "amber", "green")
Figures = Mapping[str, Any]

SHOWN_VERSIONS = 8
_NAME_LENGTHS = {"month": len("2025-01"), "hour": len("2025-01-31T00:00")}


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
    by_chance: bool = False
    """It is amber, and its interval still reaches the reference."""


def rated(name: str, figures: Figures, reference_auc: float | None, thresholds: GiniThresholds) -> Gini:
    """`figures` is a row of the report's `windows`, `periods` or `cohorts`."""
    aucs = figures["auc"], figures["auc_lower"], figures["auc_upper"], reference_auc
    gini, lower, upper, reference = (None if auc is None else 2 * auc - 1 for auc in aucs)
    counts = int(figures["positives"]), int(figures["negatives"])
    row = Gini(name, figures["version"], figures.get("horizon"), *counts, gini, lower, upper, reference)
    if not figures.get("complete", True):
        row.rating = "incomplete"
    elif gini is None or upper is None or min(counts) < FEWEST:
        row.rating = "too few"
    elif upper < 0:
        row.rating = "red"
    elif reference is not None:
        fall = reference - gini + _ROUNDING
        row.by_chance = fall >= thresholds.amber and upper >= reference
        clearly_red = fall >= thresholds.red and not row.by_chance
        row.rating = "red" if clearly_red else "amber" if fall >= thresholds.amber else "green"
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
    return min(coloured, key=lambda row: (COLOURS.index(row.rating), row.gini), default=None)


def latest_judged(rows: Sequence[Gini]) -> Gini | None:
    """Vintages' names sort by time. Where several versions served in one, the worst stands for it."""
    latest = max((row.name for row in rows if row.rating in COLOURS and row.name[0].isdigit()), default=None)
    return worst(row for row in rows if row.name == latest)


class Vintages(Struct):
    horizons: list[str | None]
    """Ascending. None stands for all the labels that came."""
    rows: list[Gini]
    left_out: int

    @staticmethod
    def of(rows: Sequence[Gini], horizons: Sequence[str | None]) -> "Vintages":
        """The latest complete vintages and the latest incomplete ones, so that neither crowds out the other."""
        names = {row.name for row in rows}
        young = {row.name for row in rows if row.rating == "incomplete"}
        shown = {*sorted(names - young)[-SHOWN_VINTAGES:], *sorted(young)[-SHOWN_VINTAGES:]}
        kept = sorted((row for row in rows if row.name in shown), key=lambda row: (row.name, row.version))
        return Vintages(list(horizons), kept, len(names - shown))

    def at(self, horizon: str | None) -> list[Gini]:
        return [row for row in self.rows if row.horizon == horizon]


class Subject(Struct):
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
    windows: list[Gini]
    vintages: Vintages
    ages: Vintages
    band_window: str
    bands: list[Band]
    score_psi: float | None
    features: list[dict[str, Any]]
    challengers: list[dict[str, Any]]
    firing: list[str]
    unarmed: dict[str, Unarmed]


def read_subject(
    view: View,
    streams: Sequence[Stream],
    reference: ReferenceStatus | None,
    models: Models,
    cohorts: Sequence[CohortFigures],
    periods: Sequence[Figures] | None,
) -> Subject:
    """`streams` are the versions of one model and segment. `cohorts` and `periods` are theirs."""
    (model, _, segment), settings = streams[0].key, streams[0].settings
    newest = sorted(streams, key=lambda stream: -view.versions[stream.key[:2]].serial)
    champion = next((stream for stream in streams if stream.key.version == settings.champion), None)
    judged = [champion] if champion else _in_use(view, newest)
    shown = max(judged, key=lambda stream: len(stream.windows[_fullest(stream)]))
    matured = reference.auc if reference else None

    by_age = {
        parse_duration(row.horizon): row.reference_auc
        for row in models.horizons
        if (row.model, row.segment) == (model, segment)
    }
    if matured is not None:
        by_age[settings.labels.wait] = matured

    def vintages(rows: Sequence[Figures]) -> Vintages:
        rows = [row for row in rows if not champion or row["version"] == settings.champion]
        seconds = {name: name and parse_duration(name) for name in {row.get("horizon") for row in rows}}
        references = {name: by_age.get(age) if age else matured for name, age in seconds.items()}
        for name, age in seconds.items():
            if references[name] is None and age and age < settings.labels.wait:
                references[name] = auc_of_first([row for row in rows if row["horizon"] == name])
        found = [rated(row["period"], row, references[row.get("horizon")], settings.gini_thresholds) for row in rows]
        return Vintages.of(found, sorted(seconds, key=lambda name: seconds[name] or 0))

    own_cohorts = vintages([structs.asdict(row) | {"period": _period_name(row, settings)} for row in cohorts])
    asked = own_cohorts if periods is None else vintages(periods)
    statuses = view.signals(judged)
    whole = [row for row in models.signals if (row.model, row.segment) == (model, segment)]
    signals = [*(row.firing for row in whole), *(status.firing for status in statuses.values())]
    rivals = [stream for stream in newest if champion and stream is not champion][:SHOWN_VERSIONS]
    return Subject(
        model,
        segment,
        settings.gini_thresholds,
        reference,
        settings.champion if champion else None,
        settings.weighted,
        settings.alert_rate,
        shown.key.version,
        len(streams),
        windows=[
            rated(row.window, row.as_json(), matured, settings.gini_thresholds)
            for row in window_figures(view, view.windows(judged))
        ],
        vintages=asked,
        ages=asked if any(asked.horizons) else own_cohorts,
        band_window=_fullest(shown),
        bands=next(read_bands(view, [(shown, _fullest(shown))]))["bands"],
        score_psi=statuses[shown.key].score_psi,
        features=[row for row in models.features if row["model"] == model],
        challengers=[
            row.labels | {key: row.figures.get(key) for key in CHAMPION_FIGURES}
            for row in window_figures(view, [(stream, _fullest(stream)) for stream in rivals])
        ],
        firing=sorted({name for firing in signals for name, on in firing.items() if on}),
        unarmed={name: why for row in whole for name, why in row.unarmed.items()} | statuses[shown.key].unarmed,
    )


def _in_use(view: View, newest: Sequence[Stream]) -> list[Stream]:
    """The versions that serve. While their labels are still to come, also the newest that has pairs."""
    serving = [stream for stream in newest if view.versions[stream.key[:2]].serial not in view.superseded]
    paired = [stream for stream in newest if any(map(len, stream.windows.values()))]
    return serving + (paired[:1] if not any(stream in serving for stream in paired) else []) or [newest[0]]


def _fullest(stream: Stream) -> str:
    """Of windows that hold as many pairs, the last: in a replay, `all`."""
    return max(reversed(stream.windows), key=lambda name: len(stream.windows[name]))


def _period_name(cohort: CohortFigures, settings: ModelSettings) -> str:
    length = _NAME_LENGTHS.get(settings.labels.period, len("2025-01-31"))
    return (cohort.start or "undated")[:length].replace("T", " ")
