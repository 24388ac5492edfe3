"""What the page shows of everything at once. It works out no figure but the AUC of one window for each stream."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from aucwatch.commit.rejections import PlacedRejection
from aucwatch.export.view import View
from aucwatch.history.health import NOTHING_JOINS, JoinFailure
from aucwatch.page.rows import rows_of, worst_first
from aucwatch.page.whole import incident_list, with_models

_TOTALS = "accepted", "duplicates", "rejected", "corrected", "conflicting", "late", "unscored", "unsegmented"


def read_overview(view: View, rejections: Iterable[PlacedRejection], may_read_ids: bool = False) -> dict[str, Any]:
    rows, watched = with_models(view, rows_of(view, view.streams))
    warned = defaultdict[str, list[dict[str, str]]](list)
    for (model, version), warnings in view.warnings().items():
        for warning in warnings:
            warned[warning].append({"model": model, "version": version, "segment": ""})
    failures = [each if may_read_ids else JoinFailure(each.model, [], []) for each in view.join_failures]
    return {
        "now": view.now,
        **{name: getattr(view.totals, name) for name in _TOTALS},
        "pending_predictions": sum(version.pending for version in view.versions.values()),
        "pending_labels": view.pending_labels,
        "unmatched_labels": view.totals.unmatched_labels,
        "warnings": view.notices,
        "score_warnings": [{"text": text, "streams": streams} for text, streams in warned.items()],
        "nothing_joins": {"text": NOTHING_JOINS, "failures": failures} if failures else None,
        "streams": sorted(rows, key=worst_first),
        "stream_count": len(rows),
        "model_count": len(watched),
        "unwatched": [model for model, armed in watched.items() if not armed],
        **incident_list(view.drift()),
        "rejections": list(rejections)[::-1],
    }
