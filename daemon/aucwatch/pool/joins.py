"""Add up what became of the replicas' events, and tell how many recent labels found no prediction."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import asdict

from aucwatch.pool.sketch.format import Header, Joins, Sketch

MOST_UNMATCHED = 0.05
"""Some labels have no prediction in any fleet. A load balancer over two replicas makes it half of them."""
_FEWEST_UNMATCHED = 20
_FEWEST_MATCHED = 200
_MOST_POINTS = 1000


def counts_of(header: Header) -> dict[str, int]:
    own = {"accepted": header.accepted, "duplicates": header.duplicates, "rejected": header.rejected}
    return own | asdict(header.joins)


class JoinHistory:
    def __init__(self) -> None:
        self.growth = Counter[str]()
        """Of each count while the pool watched. A plain sum would fall when a replica goes, and read as a reset."""
        self._totals = 0, 0
        """Of matched and unmatched labels."""
        self._points = [self._totals]
        """Those totals over time."""

    def update(self, steps: Iterable[tuple[Header | None, Header]]) -> None:
        matched, unmatched = self._totals
        for before, header in steps:
            if before:
                old = counts_of(before)
                self.growth.update({key: max(n - old[key], 0) for key, n in counts_of(header).items()})
            last = before.joins if before else Joins()
            more = header.joins.without_prediction - last.without_prediction
            matched += header.joins.labels - last.labels - more
            unmatched += more
        self._totals = matched, unmatched
        # A daemon that is read in mid-batch has labels waiting that it has yet to count.
        point = max(matched, self._points[-1][0]), unmatched
        if point != self._points[-1]:
            self._points.append(point)
        if len(self._points) > _MOST_POINTS:
            del self._points[1 : _MOST_POINTS // 2 : 2]

    def unmatched_shares(self, sketches: Iterable[Sketch]) -> dict[str, float]:
        """By the name of a window: the share of unmatched labels among those that came while it filled."""
        labels = Counter[str]()
        for sketch in sketches:
            for model in sketch.header.models.values():
                labels.update(dict.fromkeys(model.windows, 0))
            for (name, _, segment, window), contents in sketch.windows.items():
                if not segment:
                    only_positives = sketch.header.models[name].meaning.missing == "negative"
                    labels[window] += contents.positives if only_positives else contents.pairs
        return {window: self.unmatched_share(count) for window, count in labels.items()}

    def unmatched_share(self, span: int = 0) -> float:
        """Over the time in which the latest `span` labels were matched. A mere handful counts as none."""
        matched, unmatched = self._points[-1]
        start = max(matched - max(span, _FEWEST_MATCHED), 0)
        if at := bisect_left(self._points, start, key=lambda point: point[0]):
            (x0, y0), (x1, y1) = self._points[at - 1 : at + 1]
            unmatched -= round(y0 + (y1 - y0) * (start - x0) / (x1 - x0))
        return unmatched / (unmatched + matched - start) if unmatched >= _FEWEST_UNMATCHED else 0.0
