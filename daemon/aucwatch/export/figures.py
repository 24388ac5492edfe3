"""The figures of windows: copied under the engine's lock, computed outside it, and kept until the window changes."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from aucsketch.drift.calibration import Calibration
from aucsketch.figures import CHAMPION_FIGURES, FIGURES, Options, binary_figures, champion_figures, multiclass_figures
from aucsketch.figures.placement import grouped_figures
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable
from aucsketch.windows import Window
from aucwatch.export.view import View
from aucwatch.monitor.stream import Stream, StreamKey, options_of

Figures = dict[str, float]
Wanted = frozenset[str] | None
"""Keys of figures. None: all."""

JUST_AUC = frozenset({"auc"})
WINDOW_LABELS = "model version segment window partial"
"""Only a pool's windows can have the last."""


class _Work:
    """Figures that are computed when they are first needed, after which the copy of the window is let go."""

    __slots__ = ("_state", "wanted")

    def __init__(self, wanted: Wanted, compute: Callable[[], Figures]) -> None:
        self.wanted = wanted
        self._state: Callable[[], Figures] | Figures = compute

    def figures(self) -> Figures:
        if callable(state := self._state):
            state = self._state = state()
        return state


_Cache = WeakKeyDictionary[Window, tuple[Hashable, _Work]]
_own, _against_champion, _within_groups = _Cache(), _Cache(), _Cache()


@dataclass(slots=True)
class WindowFigures:
    stream: StreamKey
    window: str
    figures: Figures

    @property
    def label_values(self) -> tuple[str, ...]:
        return *self.stream, self.window

    @property
    def labels(self) -> dict[str, str]:
        return dict(zip(WINDOW_LABELS.split(), self.label_values, strict=False))

    def as_json(self) -> dict[str, Any]:
        return self.labels | {key: self.figures.get(key) for key in FIGURES}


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
    table = table_of(contents)
    figures = binary_figures(table, options, wanted if wanted is None or "auc" in wanted else wanted | JUST_AUC)
    if calibration and "auc" in figures and (wanted is None or "auc_at_mix" in wanted):
        figures["auc_at_mix"] = calibration.auc_of(table)
    # What this AUC weighs among those of other versions. It is in no report.
    figures["comparisons"] = math.prod(table.class_weights())
    return figures


def with_reference(figures: Figures, reference: float | None) -> Figures:
    if reference is not None:
        figures["reference_auc"] = reference
        if "auc" in figures:
            figures["auc_drift"] = figures["auc"] - reference
            figures["gini_drift"] = 2 * figures["auc_drift"]
    return figures


def window_figures(view: View, windows: Iterable[tuple[Stream, str]], wanted: Wanted = None) -> Iterator[WindowFigures]:
    copier = _Copier(view, wanted)
    for row, parts, reference in view.copies(windows, copier.copy, lambda _: copier.pairs_copied):
        for part in parts:
            row.figures |= part.figures()
        with_reference(row.figures, reference)
        yield row


class _Copier:
    """Takes what is known of each window, and a copy of what is not. A stream's windows share its look-ups."""

    def __init__(self, view: View, wanted: Wanted) -> None:
        self._view, self._wanted = view, wanted
        self._just_auc, self._compared = wanted == JUST_AUC, wanted is None or bool(wanted & CHAMPION_FIGURES)
        self._stream: Stream | None = None
        self.pairs_copied = 0
        """By the latest `copy`."""

    def _turn_to(self, stream: Stream) -> None:
        view = self._view
        if self._stream is None or stream.settings is not self._stream.settings:
            self._options = options_of(stream.settings)
        self._stream, self._reference = stream, view.reference_auc(stream.key)
        self._calibration = None if self._just_auc and stream.ranked else view.calibration(stream.key)
        self._whole: tuple[Window, int, _Work] | None = None
        self._champion = view.champion_of(stream) if self._compared else None

    def copy(self, found: tuple[Stream, str]) -> tuple[WindowFigures, list[_Work], float | None]:
        (stream, name), self.pairs_copied = found, 0
        if stream is not self._stream:
            self._turn_to(stream)
        window, champion, parts = stream.windows[name], self._champion, []
        known: Figures = {"truncated": int(window.truncated)}
        stamp: Hashable
        if self._just_auc and stream.ranked:
            known["positives"], known["negatives"] = window.positives, window.negatives
            if (auc := window.auc) is not None:
                known["auc"] = auc
        else:
            stamp = window.revision, stream.settings, self._calibration
            if not (work := _kept(_own, window, stamp, self._wanted)):
                _own[window] = stamp, (work := self._own_work(stream, name))
            parts.append(work)
        if stream.settings.group and not stream.key.segment and (self._wanted is None or "grouped_auc" in self._wanted):
            if not (work := _kept(_within_groups, window, window.revision, None)):
                _within_groups[window] = (
                    window.revision,
                    (work := _Work(None, partial(grouped_figures, window.pairs()))),
                )
                self.pairs_copied += len(window)
            parts.append(work)
        if champion and (rival := champion.windows.get(name)) is not None:
            stamp = window.revision, champion.state.serial, rival.revision, stream.settings
            if not (work := _kept(_against_champion, window, stamp, None)):
                work = _Work(None, partial(champion_figures, window.pairs(), rival.pairs(), self._options))
                _against_champion[window] = stamp, work
                self.pairs_copied += len(window) + len(rival)
            parts.append(work)
        return WindowFigures(stream.key, name, known), parts, self._reference

    def _own_work(self, stream: Stream, name: str) -> _Work:
        """Windows that hold every pair that their stream ever had share one, as most do where streams are many."""
        window, log = stream.windows[name], stream.log
        whole = len(window) == log.end and not log.consecutive_from
        if whole and self._whole:
            other, revision, work = self._whole
            if other.revision == revision and len(other) == log.end:
                return work
        given = contents_of(stream, name), stream.classes, self._options, self._wanted, self._calibration
        work = _Work(self._wanted, partial(_dated, window.newest_prediction(), *given))
        self.pairs_copied += len(window)
        if whole:
            self._whole = window, window.revision, work
        return work


def _kept(cache: _Cache, window: Window, stamp: Hashable, wanted: Wanted) -> _Work | None:
    if (kept := cache.get(window)) and kept[0] == stamp:
        had = kept[1].wanted
        if had is None or had is wanted or (wanted is not None and wanted <= had):
            return kept[1]
    return None


def _dated(newest: float | None, *given: Any) -> Figures:
    figures = figures_of(*given)
    if newest is not None:
        figures["newest_prediction_timestamp_seconds"] = newest
    return figures
