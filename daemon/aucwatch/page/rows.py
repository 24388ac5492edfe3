"""A stream in one line, and the order of such lines."""

from collections.abc import Sequence

from msgspec import Struct

from aucwatch.export.figures import JUST_AUC, window_figures
from aucwatch.export.view import View
from aucwatch.streams.stream import Stream


class Row(Struct, omit_defaults=True):
    model: str
    version: str
    segment: str
    window: str
    pairs: int
    auc: float | None = None
    reference: float | None = None
    firing: list[str] = []
    superseded: bool = False
    figures: dict[str, float] = {}
    """Only in comparisons."""


def rows_of(view: View, streams: Sequence[Stream], name: str = "", compared: frozenset[str] = frozenset()) -> list[Row]:
    """Of the named window, or each stream's first. O(1) a row, unless it is weighted, multiclass or compared."""
    windows, signals = [(stream, name or next(iter(stream.windows))) for stream in streams], view.signals(streams)
    return [
        Row(
            *stream.key,
            window=found.window,
            pairs=len(stream.windows[found.window]),
            auc=found.figures.get("auc"),
            reference=found.figures.get("reference_auc"),
            firing=[signal for signal, on in signals[stream.key].firing.items() if on],
            superseded=view.versions[stream.key[:2]].serial in view.superseded,
            figures={key: found.figures[key] for key in found.figures.keys() & compared},
        )
        for stream, found in zip(streams, window_figures(view, windows, compared or JUST_AUC), strict=True)
    ]


def worst_first(row: Row) -> tuple[object, ...]:
    """Firing, with whole streams before their segments; then by drop, which is 0 without a reference; then by AUC."""
    drift = 0 if row.auc is None or row.reference is None else row.auc - row.reference
    standing = row.auc is None, drift, row.auc or 0
    firing_segment = bool(row.firing and row.segment)
    return not row.firing, row.superseded, firing_segment, standing, row.model, row.version, row.segment
