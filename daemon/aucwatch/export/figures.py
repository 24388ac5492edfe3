"""The figures of windows: copied under the engine's lock, computed outside it, and kept until the window changes."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from aucsketch.drift.calibration import Calibration
from aucsketch.figures import CHAMPION_FIGURES, FIGURES, Options, binary_figures, champion_figures, multiclass_figures
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable
from aucsketch.windows import Window
from aucwatch.config.model import ModelSettings
from aucwatch.export.view import View
from aucwatch.streams.stream import Stream, StreamKey

Figures = dict[str, float]
Wanted = frozenset[str] | None
"""Keys of figures. None: all."""

JUST_AUC = frozenset({"auc"})

_Cache = WeakKeyDictionary[Window, tuple[Hashable, Wanted, Figures]]
_own, _against_champion = _Cache(), _Cache()


@dataclass(slots=True)
class WindowFigures:
    stream: StreamKey
    window: str
    figures: Figures

    @property
    def labels(self) -> dict[str, str]:
        return self.stream._asdict() | {"window": self.window}

    def as_json(self) -> dict[str, Any]:
        return self.labels | {key: self.figures.get(key) for key in FIGURES}


def options_of(settings: ModelSettings) -> Options:
    flipped = settings.higher_score == "negative"
    return Options(settings.max_fpr, settings.threshold, flipped, settings.alert_rate, settings.scorecard)


def contents_of(stream: Stream, name: str) -> ScoreTable | Pairs:
    """A copy that takes no sorting."""
    return stream.windows[name].table() if stream.ranked else stream.windows[name].pairs()


def table_of(contents: ScoreTable | Pairs) -> ScoreTable:
    if isinstance(contents, ScoreTable):
        return contents
    return ScoreTable.from_pairs(contents.score, contents.label > 0, contents.weight)


def figures_of(
    contents: ScoreTable | Pairs,
    classes: int,
    options: Options,
    wanted: Wanted = None,
    calibration: Calibration | None = None,
) -> Figures:
    """The defined figures, at least the wanted ones. `classes` is 0 for binary pairs."""
    if classes and isinstance(contents, Pairs):
        return multiclass_figures(contents, classes)
    figures = binary_figures(table := table_of(contents), options, wanted and wanted | JUST_AUC)
    if (
        calibration
        and "auc" in figures
        and (not wanted or "auc_at_mix" in wanted)
        and (found := calibration.expect(table))
    ):
        figures["auc_at_mix"] = found.auc
    # What this AUC weighs among those of other versions. It is in no report.
    return figures | {"comparisons": math.prod(table.class_weights())}


def with_reference(figures: Figures, reference: float | None) -> Figures:
    if reference is not None:
        figures["reference_auc"] = reference
        if "auc" in figures:
            figures["auc_drift"] = figures["auc"] - reference
            figures["gini_drift"] = 2 * figures["auc_drift"]
    return figures


def window_figures(view: View, windows: Iterable[tuple[Stream, str]], wanted: Wanted = None) -> Iterator[WindowFigures]:
    return (compute() for compute in view.window_copies(windows, partial(_copy, view, wanted)))


def _copy(view: View, wanted: Wanted, stream: Stream, name: str) -> Callable[[], WindowFigures]:
    window, settings, champion = stream.windows[name], stream.settings, view.champion_of(stream)
    known: dict[str, Any] = {"truncated": int(window.truncated)}
    parts = []

    def copy_own() -> Callable[[], Figures]:
        contents, newest = contents_of(stream, name), window.newest_prediction()
        dated = {} if newest is None else {"newest_prediction_timestamp_seconds": newest}
        return lambda: figures_of(contents, stream.classes, options_of(settings), wanted, calibration) | dated

    if wanted != JUST_AUC or not stream.ranked:
        calibration = view.calibration(stream.key)
        parts.append(_cached(_own, window, (window.revision, settings, calibration), wanted, copy_own))
    else:
        known |= {"positives": window.positives, "negatives": window.negatives}
        known |= {} if window.auc is None else {"auc": window.auc}
    if champion and (rival := champion.windows.get(name)) is not None and (wanted is None or wanted & CHAMPION_FIGURES):
        stamp = window.revision, champion.state.serial, rival.revision, settings
        parts.append(
            _cached(
                _against_champion,
                window,
                stamp,
                None,
                lambda: partial(champion_figures, window.pairs(), rival.pairs(), options_of(settings)),
            )
        )

    def compute() -> WindowFigures:
        for part in parts:
            known.update(part())
        return WindowFigures(stream.key, name, with_reference(known, view.reference_auc(stream.key)))

    return compute


def _cached(
    cache: _Cache, window: Window, stamp: Hashable, wanted: Wanted, copy: Callable[[], Callable[[], Figures]]
) -> Callable[[], Figures]:
    if (kept := cache.get(window)) and kept[0] == stamp and (kept[1] is None or (wanted and wanted <= kept[1])):
        return kept[2].copy
    compute = copy()

    def compute_and_keep() -> Figures:
        cache[window] = stamp, wanted, (figures := compute())
        return figures

    return compute_and_keep
