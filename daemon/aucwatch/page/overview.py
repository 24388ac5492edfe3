"""What the page shows of everything at once. It works out no figure but the AUC of one window for each stream."""

from collections.abc import Iterable
from typing import Any

from aucwatch.engine.engine import Engine
from aucwatch.join.entries import WAITING_LABEL
from aucwatch.page.episodes import episodes
from aucwatch.page.rows import row_of, worst_first
from aucwatch.service.rejections import PlacedRejection

_EPISODES = 30


def read_overview(engine: Engine, now: float, rejections: Iterable[PlacedRejection]) -> dict[str, Any]:
    with engine.reading(now):
        catalog, totals = engine.catalog, engine.totals
        superseded = catalog.superseded(now)
        hidden = engine.hidden_models()
        streams = [stream for stream in catalog.streams.values() if stream.key.model not in hidden]
        rows = [row_of(engine, stream, next(iter(stream.windows)), superseded) for stream in streams]
        drift = [event for event in engine.signals.history() if event.model not in hidden]
        overview = {
            "now": now,
            "accepted": totals.accepted,
            "duplicates": totals.duplicates,
            "rejected": totals.rejected.copy(),
            "unsegmented": totals.unsegmented,
            "pending_predictions": sum(version.pending for version in catalog.versions.values()),
            "pending_labels": engine.ledger.counts[WAITING_LABEL],
            "unmatched_labels": totals.unmatched_labels,
            "scores_are_labels": [
                {"model": version.model, "version": version.name, "segment": ""}
                for version in catalog.versions.values()
                if version.scores_are_labels and version.model not in hidden
            ],
        }
    # Segments are many, and must not crowd out the whole streams.
    found = sorted(episodes(drift), key=lambda episode: (episode.clear is not None, bool(episode.fire.segment)))
    return overview | {
        "streams": sorted(rows, key=worst_first),
        "stream_count": len(rows),
        "episodes": found[:_EPISODES],
        "episode_count": len(found),
        "rejections": list(rejections)[::-1],
    }
