"""The validation report: its sections and the page as one file, with the data and the chart library inside."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Raw, json

from aucwatch.commit.rejections import PlacedRejection
from aucwatch.config.describe import describe_model
from aucwatch.config.model import Config, FieldMapping
from aucwatch.export.cohorts import CohortFigures, cohort_figures
from aucwatch.export.models import Models
from aucwatch.export.validation import FEWEST, Figures, read_subject
from aucwatch.export.verdicts import (
    BAND_TEST,
    NOT_JUDGED,
    PSI_MOVED,
    PSI_SHIFTED,
    WORST_FIRST,
    Verdict,
    verdict_on,
    verdict_on_all,
)
from aucwatch.export.view import View
from aucwatch.history.health import NOTHING_JOINS
from aucwatch.monitor.stream import Stream, StreamKey
from aucwatch.page.document import document
from aucwatch.page.timeline import Timelines
from aucwatch.page.views import read_detail, read_overview
from aucwatch.service.daemon import RELEASE

DETAIL_BYTES = 3_000_000
LISTED_STREAMS = 5_000
_WHOLE_STREAMS_FIRST = 10

DETAILED = 10
"""Models past this many get their verdict and no tables."""
_WARNINGS = 20
_COUNTS = ("predictions", "labelled", "pending", "unlabelled", "ignored")

Name = tuple[str, str]


def html_report(
    view: View,
    timeline: Timelines,
    title: str = "Replay",
    rejections: Iterable[PlacedRejection] = (),
    *,
    periods: Sequence[Mapping[str, Any]] | None = None,
    config: Config | None = None,
) -> str:
    """Save it as UTF-8. Streams are listed worst first, and get charts in that order until `DETAIL_BYTES` are used.

    `rejections` are a few examples, oldest first, whose time may be NaN. `periods` are the rows of that name in
    `replay --json`; without them, the vintages are the cohorts. `config` tells how the events' fields were read.
    """
    rejections = list(rejections)
    validation = read_validation(view, rejections, periods, config)
    details, size, overview = [], 0, read_overview(view, rejections)
    del overview["streams"][LISTED_STREAMS:]
    keys = [StreamKey(row.model, row.version, row.segment) for row in overview["streams"]]
    wholes = [key for key in keys if not key.segment][:_WHOLE_STREAMS_FIRST]
    for key in dict.fromkeys(keys[:1] + wholes + keys):
        if size >= DETAIL_BYTES:
            break
        for spec in view.settings.of(key.model).windows:
            details.append(Raw(encoded := json.encode(read_detail(view, timeline, key, spec.name))))
            size += len(encoded)
    saved = {"overview": overview, "details": details, "validation": validation}
    # A file's name may hold bytes that are no UTF-8.
    return document(title.encode(errors="replace").decode(), saved)


def read_validation(
    view: View, rejections: Sequence[PlacedRejection], periods: Sequence[Figures] | None, config: Config | None
) -> dict[str, Any]:
    streams, cohorts = defaultdict[Name, list[Stream]](list), defaultdict[Name, list[CohortFigures]](list)
    for stream in view.streams:
        if stream.binary and (stream.settings.classes or not stream.key.segment):
            streams[stream.key.model, stream.key.segment].append(stream)
    for cohort in cohort_figures(view):
        if (cohort.model, cohort.segment) in streams:
            cohorts[cohort.model, cohort.segment].append(cohort)
    asked = defaultdict[Name, list[Figures]](list)
    for row in periods or ():
        asked[row["model"], row["segment"]].append(row)
    models, references = Models(view), {(each.model, each.segment): each for each in view.references()}
    subjects = (
        read_subject(view, own, references.get(name), models, cohorts[name], None if periods is None else asked[name])
        for name, own in streams.items()
    )
    judged = sorted(((verdict_on(each), each) for each in subjects), key=lambda both: WORST_FIRST.index(both[0].rating))
    verdicts = [verdict for verdict, _ in judged]
    overall = (
        verdicts[0] if len(verdicts) == 1 else verdict_on_all(verdicts) if verdicts else _nothing(view, rejections)
    )
    mapping = config.mapping if config else FieldMapping()
    return {
        "release": RELEASE,
        "rules": {"fewest": FEWEST, "psi_moved": PSI_MOVED, "psi_shifted": PSI_SHIFTED, "band_test": BAND_TEST},
        "verdict": overall,
        "cautions": _cautions(view),
        "verdicts": [{"model": each.model, "segment": each.segment, "verdict": verdict} for verdict, each in judged],
        "subjects": [
            {
                "figures": each,
                "counts": _counts(view, each.model),
                "settings": describe_model(view.settings.of(each.model), mapping),
            }
            for _, each in judged[:DETAILED]
        ],
        "totals": view.totals,
        "pending_labels": view.pending_labels,
    }


def _counts(view: View, model: str) -> dict[str, int]:
    versions = [version for version in view.versions.values() if version.model == model]
    return {name: sum(getattr(version, name) for version in versions) for name in _COUNTS}


def _nothing(view: View, rejections: Sequence[PlacedRejection]) -> Verdict:
    if view.selection.model is not None:
        why = f"No model is called {view.selection.model!r}."
    elif view.totals.accepted:
        why = "Events were accepted, but no model has a score."
    elif view.totals.rejected or rejections:
        why = "Every row was rejected."
    else:
        why = "No row of data was read."
    examples = {found.reason: f"{found.place}: {found.message}" for found in reversed(rejections)}
    return Verdict(NOT_JUDGED, f"There is nothing to judge. {why}", list(examples.values()))


def _cautions(view: View) -> list[str]:
    """What could make every figure wrong, whatever its colour."""
    totals, found = view.totals, [*view.notices, *[NOTHING_JOINS] * bool(view.join_failures)]
    if rejected := sum(totals.rejected.values()):
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in totals.rejected.items())
        found.insert(
            0, f"Rejected, and in no figure: {rejected:,} of {rejected + totals.accepted:,} events ({reasons})."
        )
    for (model, version), warnings in view.warnings().items():
        found += [f"Model {model!r}{f', version {version!r}' if version else ''}: {warning}" for warning in warnings]
    more = len(found) - _WARNINGS
    return found[:_WARNINGS] + [f"There are {more:,} more warnings, which the JSON report lists."] * (more > 0)
