"""The warnings about one model's references, in few enough lines for a log or a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from aucwatch.monitor.signals.records import ReferenceStatus


def reference_notices(statuses: Sequence[ReferenceStatus], multiclass: bool) -> Iterator[str]:
    """Those of the whole stream or of each class in full. Segments can be thousands, so they are only counted."""
    places: dict[str, list[str]] = defaultdict(list)
    off = []
    for status in statuses:
        if multiclass or not status.segment:
            for warning in status.warnings:
                places[warning].append(status.segment)
        elif status.progress == 1 and status.margin is None:
            off.append(status.segment)
    for warning, classes in places.items():
        yield f"{', '.join(classes)}: {warning}" if multiclass else warning
    if off:
        more = f" and {len(off) - 1:,} more" if len(off) > 1 else ""
        yield f"The sequential signal is off in the segment {off[0]!r}{more}, for too small a reference."
