"""A stream in one line, and the order of such lines."""

import math
from collections.abc import Sequence

from msgspec import Struct

from aucsketch.figures.delong import Z
from aucwatch.export.figures import JUST_AUC, WindowFigures, window_figures
from aucwatch.export.validation import FEWEST, GUESSING, standing
from aucwatch.export.view import View
from aucwatch.monitor.stream import ALL_VERSIONS, Stream

_STANDARD_ERRORS = 3


class Row(Struct, omit_defaults=True):
    model: str
    version: str
    segment: str
    window: str
    pairs: int
    auc: float | None = None
    reference: float | None = None
    firing: list[str] = []
    projected: float | None = None
    """While `early` fires, the AUC that the young predictions are heading for. Only in the list of streams."""
    superseded: bool = False
    figures: dict[str, float] = {}
    """Only in comparisons."""
    shortfall: float = 0.0
    standing: str | None = None
    """Against the champion. Only in comparisons."""
    beats_guessing: bool | None = None
    """Whether it clearly does. None while there are too few pairs to ask."""


def rows_of(view: View, streams: Sequence[Stream], name: str = "", compared: frozenset[str] = frozenset()) -> list[Row]:
    """Of the named window, or each stream's first. O(1) a row, unless it is weighted, multiclass or compared."""
    windows = [(stream, name or next(iter(stream.windows))) for stream in streams]
    signals = view.signals(streams, brief=True)

    def row(stream: Stream, found: WindowFigures) -> Row:
        auc, reference = found.figures.get("auc"), found.figures.get("reference_auc")
        sizes = _class_sizes(stream, found)
        return Row(
            *stream.key,
            window=found.window,
            pairs=len(stream.windows[found.window]),
            auc=auc,
            reference=reference,
            firing=firing_of(signals[stream.key].firing),
            superseded=view.versions[stream.key[:2]].serial in view.superseded,
            figures={key: found.figures[key] for key in found.figures.keys() & compared},
            shortfall=shortfall(auc, reference, *sizes),
            standing=standing(found.figures) if "champion_shared_ids" in compared else None,
            beats_guessing=_beats_guessing(auc, *sizes),
        )

    return list(map(row, streams, window_figures(view, windows, compared or JUST_AUC)))


def firing_of(armed: dict[str, bool]) -> list[str]:
    return [signal for signal, on in armed.items() if on]


def _class_sizes(stream: Stream, found: WindowFigures) -> tuple[float, float]:
    """Those of a multiclass window are taken as equal."""
    if stream.classes:
        return (len(stream.windows[found.window]) / stream.classes,) * 2
    return found.figures["positives"], found.figures["negatives"]


def hanley_mcneil(auc: float, positives: float, negatives: float) -> float:
    """A standard error from the AUC and the class sizes alone."""
    spread = 1 + (positives - 1) * (1 - auc) / (2 - auc) + (negatives - 1) * auc / (1 + auc)
    return math.sqrt(auc * (1 - auc) * spread / (positives * negatives))


def _beats_guessing(auc: float | None, positives: float, negatives: float) -> bool | None:
    if auc is None or min(positives, negatives) < FEWEST:
        return None
    return 2 * (auc - Z * hanley_mcneil(auc, positives, negatives)) - 1 > GUESSING


def shortfall(auc: float | None, reference: float | None, positives: float, negatives: float) -> float:
    """How far an AUC lies under its reference, or under guessing, beyond what chance would explain."""
    if auc is None or not positives * negatives:
        return 0.0
    due = max(reference or 0, 0.5)
    return round(max(due - auc - _STANDARD_ERRORS * hanley_mcneil(due, positives, negatives), 0), 4)


def worst_first(row: Row) -> tuple[object, ...]:
    """Firing, with a model before its versions and those before their segments; then by shortfall; then by AUC."""
    breadth = (bool(row.segment), row.version != ALL_VERSIONS) if row.firing else ()
    level = row.auc is None, -row.shortfall, row.auc or 0
    return not row.firing, row.superseded, breadth, level, row.model, row.version, row.segment
