"""The validation report: its sections and the page as one file, with the data and the chart library inside."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Raw, json, structs

from aucwatch.commit.rejections import PlacedRejection
from aucwatch.config.describe import describe_model
from aucwatch.config.model import Config, FieldMapping
from aucwatch.export import cautions
from aucwatch.export.validation import COLOURS, FEWEST, GUESSING, Subject, Vintages
from aucwatch.export.verdicts import BAND_TEST, PSI_MOVED, PSI_SHIFTED, Validation, Verdict, stability, validate
from aucwatch.export.view import View
from aucwatch.monitor.stream import StreamKey
from aucwatch.page.document import document
from aucwatch.page.timeline import Timelines
from aucwatch.page.views import read_detail, read_overview
from aucwatch.service.daemon import RELEASE

DETAIL_BYTES = 3_000_000
LISTED_STREAMS = 5_000
_WHOLE_STREAMS_FIRST = 10
DETAILED = 10
"""Models and classes past this many get no tables."""
_WARNINGS = 20
_COUNTS = ("predictions", "labelled", "pending", "unlabelled", "ignored")


def html_report(
    view: View,
    timeline: Timelines,
    title: str = "Replay",
    rejections: Iterable[PlacedRejection] = (),
    *,
    validation: Validation | None = None,
    config: Config | None = None,
) -> str:
    """Save it as UTF-8. Streams are listed worst first, and get charts in that order until `DETAIL_BYTES` are used.

    `rejections` are a few examples, oldest first, whose time may be NaN. `config` tells how the events' fields were
    read. A view of one model among several gets none of the counts and rejections that belong to no model.
    """
    alone = view.selection.model is not None
    rejections = [] if alone else list(rejections)
    sections = _sections(view, validation or validate(view), rejections, config.mapping if config else FieldMapping())
    details, size, overview = [], 0, read_overview(view, rejections, live=False)
    if alone:
        overview = {name: value for name, value in overview.items() if not hasattr(view.totals, name)}
        del overview["pending_labels"]
    overview["warnings"] = []  # They stand under the verdict.
    del overview["streams"][LISTED_STREAMS:]
    keys = [StreamKey(row.model, row.version, row.segment) for row in overview["streams"]]
    wholes = [key for key in keys if not key.segment][:_WHOLE_STREAMS_FIRST]
    for key in dict.fromkeys(keys[:1] + wholes + keys):
        if size >= DETAIL_BYTES:
            break
        for spec in view.settings.of(key.model).windows:
            details.append(Raw(encoded := json.encode(read_detail(view, timeline, key, spec.name))))
            size += len(encoded)
    saved = {"overview": overview, "details": details, "validation": sections}
    # A file's name may hold bytes that are no UTF-8.
    return document(title.encode(errors="replace").decode(), saved)


def _sections(
    view: View, validation: Validation, rejections: Sequence[PlacedRejection], mapping: FieldMapping
) -> dict[str, Any]:
    """What assets/validation.js draws."""
    verdicts, model = validation.verdicts, view.selection.model
    if len(verdicts) > 1:
        overall = Verdict("", verdicts[0].rating, [validation.tally])
    else:
        overall = verdicts[0] if verdicts else _nothing(view, rejections)
    return {
        "release": RELEASE,
        "rules": {
            "fewest": FEWEST,
            "guessing": GUESSING,
            "psi_moved": PSI_MOVED,
            "psi_shifted": PSI_SHIFTED,
            "band_test": BAND_TEST,
        },
        "verdict": overall,
        "verdicts": verdicts,
        "cautions": _cautions(view, validation),
        "subjects": [_tables(view, each, mapping) for each in validation.subjects[:DETAILED]],
        "subject_count": len(validation.subjects),
        "totals": None if model is not None else structs.asdict(view.totals) | {"pending_labels": view.pending_labels},
    }


def _tables(view: View, subject: Subject, mapping: FieldMapping) -> dict[str, Any]:
    settings = view.settings.of(subject.model)
    versions = [version for version in view.versions.values() if version.model == subject.model]
    unarmed = {name: cautions.why_unarmed(why) for _, idle in reversed(subject.statuses) for name, why in idle.items()}
    armed = {name for firing, _ in subject.statuses for name in firing}
    psis = [(None, subject.score_psi, "scores")]
    psis += [(row["feature"], row["psi"], "features") for row in subject.features]

    def shown(vintages: Vintages) -> dict[str, Any]:
        rated = vintages.decide or any(row.rating in COLOURS for row in vintages.rows)
        latest, left_out = vintages.latest()
        rows = latest.rows if rated else []
        return structs.asdict(latest) | {"main": latest.main, "rows": rows, "left_out": left_out}

    return structs.asdict(subject) | {
        "vintages": shown(subject.vintages),
        "ages": shown(subject.ages) if subject.ages.decide or cautions.labels_lag(versions) else None,
        "stability": [
            {"feature": name, "psi": psi, "reading": stability(psi), "why": unarmed.get(signal)}
            for name, psi, signal in psis
        ],
        "armed": sorted(armed),
        "unarmed": {name: why for name, why in unarmed.items() if name not in armed},
        "counts": {name: sum(getattr(version, name) for version in versions) for name in _COUNTS},
        "unlabelled_fate": cautions.fate_of_unlabelled(settings),
        "settings": describe_model(settings, mapping),
    }


def _nothing(view: View, rejections: Sequence[PlacedRejection]) -> Verdict:
    if view.totals.accepted:
        why = "Events were accepted, but no model has a score."
    else:
        why = "Every row was rejected." if view.totals.rejected or rejections else "No event was accepted."
    examples = {found.reason: f"{found.place}: {found.message}" for found in reversed(rejections)}
    return Verdict("", "not_judged", [f"There is nothing to judge. {why}", *examples.values()])


def _cautions(view: View, validation: Validation) -> list[str]:
    """What the input lacked, whatever the verdicts."""
    if (model := view.selection.model) is not None:
        found = ["Rejected events belong to no model, so only the report of all models counts them."]
        return found + [text for text in view.notices if text.startswith(f"model {model!r}")]
    # A reference's own warnings stand beside it.
    beside = tuple(text for each in validation.subjects if each.reference for text in each.reference.warnings)
    totals, found = view.totals, [text for text in view.notices if not text.endswith(beside)]
    if rejected := sum(totals.rejected.values()):
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in totals.rejected.items())
        # A rejected event is not kept, so nothing can tell whether it came again.
        fate = "A rejected event is in the figures only if it came again, mended."
        found.insert(0, f"Rejections: {rejected:,} ({reasons}), beside {totals.accepted:,} accepted. {fate}")
    more = len(found) - _WARNINGS
    return found[:_WARNINGS] + [f"There are {more:,} more warnings, which the JSON report lists."] * (more > 0)
