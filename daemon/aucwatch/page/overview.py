"""What the page shows of everything at once. It works out no figure but the AUC of one window for each stream."""

from collections.abc import Iterable
from typing import Any

from aucwatch.export.view import View
from aucwatch.page.rows import rows_of, worst_first
from aucwatch.signals.episodes import episodes_of
from aucwatch.writer.rejections import PlacedRejection

_EPISODES = 30


def read_overview(view: View, rejections: Iterable[PlacedRejection]) -> dict[str, Any]:
    totals, versions, episodes = view.totals, view.versions.values(), episodes_of(view.drift())[::-1]
    # Segments are many, and must not crowd out the whole streams.
    episodes.sort(key=lambda episode: (episode.clear is not None, bool(episode.fire.segment)))
    return {
        "now": view.now,
        "accepted": totals.accepted,
        "duplicates": totals.duplicates,
        "rejected": totals.rejected,
        "unsegmented": totals.unsegmented,
        "pending_predictions": sum(version.pending for version in versions),
        "pending_labels": view.pending_labels,
        "unmatched_labels": totals.unmatched_labels,
        "scores_are_labels": [
            {"model": version.model, "version": version.name, "segment": ""}
            for version in versions
            if version.scores_are_labels
        ],
        "streams": sorted(rows_of(view, view.streams), key=worst_first),
        "stream_count": len(view.streams),
        "episodes": episodes[:_EPISODES],
        "episode_count": len(episodes),
        "rejections": list(rejections)[::-1],
    }
