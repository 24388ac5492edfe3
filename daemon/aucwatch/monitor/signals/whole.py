"""A model as a whole: the rows of all its versions, or of its champion, merged in their order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from aucsketch.pairs import Pairs
from aucwatch.monitor.signals.kinds.features import features_segment
from aucwatch.monitor.stream import ALL_VERSIONS, StreamUpdate


def model_updates(updates: Sequence[StreamUpdate], mixed: float) -> Iterator[StreamUpdate]:
    """Only what a signal will read: the pairs from the row `mixed` on, and everything where there are features."""
    settings, by_segment = updates[0].settings, defaultdict(list)
    for update in updates:
        if settings.champion in (None, update.key.version):
            by_segment[update.key.segment].append(update)
    for segment, parts in by_segment.items():
        if settings.features and segment == features_segment(settings):
            yield _merged(parts, 0, with_scores=True)
        elif mixed < np.inf:
            yield _merged(parts, mixed, with_scores=False)


def _merged(parts: list[StreamUpdate], first_row: float, with_scores: bool) -> StreamUpdate:
    def column(name: str, rows: np.ndarray, count: str = "") -> np.ndarray:
        columns = [getattr(part, name) for part in parts]
        if count:  # A version may have sent no features.
            sizes = (len(getattr(part, count)) for part in parts)
            columns = [np.zeros(size, "S1") if own is None else own for own, size in zip(columns, sizes, strict=True)]
        found: np.ndarray = np.concatenate(columns)[rows]
        return found

    pair_order, score_order = (np.concatenate([getattr(p, n) for p in parts]) for n in ("pair_order", "score_order"))
    pairs = pair_order.argsort(kind="stable")[np.count_nonzero(pair_order < first_row) :]
    scores = score_order.argsort(kind="stable") if with_scores else pairs[:0]
    versions = np.repeat([part.version for part in parts], [len(part.pairs) for part in parts])[pairs]
    return StreamUpdate(
        parts[0].key._replace(version=ALL_VERSIONS),
        parts[0].settings,
        None,
        parts[0].version if len(parts) == 1 else versions,
        Pairs.concat([part.pairs for part in parts])[pairs],
        pair_order[pairs],
        column("pair_moment", pairs),
        column("scores", scores),
        score_order[scores],
        column("score_moment", scores),
        column("score_time", scores),
        column("pair_features", pairs, "pairs") if with_scores else None,
        column("score_features", scores, "scores") if with_scores else None,
    )
