"""What the validation report holds on one model, or on one class of a multiclass model."""

from collections.abc import Sequence
from typing import Any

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
from aucwatch.page.validation_gini import Figures, Gini, Vintages, auc_of_first, rated

SHOWN_VERSIONS = 8
_NAME_LENGTHS = {"month": len("2025-01"), "hour": len("2025-01-31T00:00")}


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
