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
    """A window's figures, computed when they are first needed, after which the copies of its pairs are let go."""

    __slots__ = ("_state", "wanted")

    def __init__(self, wanted: Wanted, state: tuple[Figures, list[Callable[[], Figures]], float | None]) -> None:
        """`state` has what is known already, what computes the rest, and the reference."""
        self.wanted = wanted
        self._state: tuple[Figures, list[Callable[[], Figures]], float | None] | Figures = state

    def covers(self, wanted: Wanted) -> bool:
        return self.wanted is None or self.wanted is wanted or (wanted is not None and wanted <= self.wanted)

    def figures(self) -> Figures:
        if isinstance(state := self._state, tuple):
            figures, parts, reference = state
            for part in parts:
                figures = part() | figures
            state = self._state = with_reference(figures, reference)
        return state


_kept = WeakKeyDictionary[Stream, dict[str, tuple[Hashable, _Work]]]()
"""By the window's name, the latest work and all that it depended on."""


@dataclass(slots=True)
class WindowFigures:
    stream: StreamKey
    window: str
    figures: Figures
    """Other windows and other readers may share it."""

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
    for key, name, work in view.copies(windows, copier.copy, lambda _: copier.pairs_copied):
        yield WindowFigures(key, name, work.figures())


class _Copier:
    """Takes what is known of each window, and a copy of what is not. A stream's windows share its look-ups."""

    def __init__(self, view: View, wanted: Wanted) -> None:
        self._view, self._wanted = view, wanted
        self._just_auc, self._compared = wanted == JUST_AUC, wanted is None or bool(wanted & CHAMPION_FIGURES)
        self._grouped = wanted is None or "grouped_auc" in wanted
        self._stream: Stream | None = None
        self.pairs_copied = 0
        """By the latest `copy`."""

    def _turn_to(self, stream: Stream) -> None:
        view = self._view
        if self._stream is None or stream.settings is not self._stream.settings:
            self._options = options_of(stream.settings)
        self._stream, self._reference = stream, view.reference_auc(stream.key)
        self._whole: tuple[Window, int, _Work] | None = None
        if not (self._just_auc and stream.ranked):
            self._kept = _kept.get(stream) or _kept.setdefault(stream, {})
            self._calibration, self._champion = view.calibration(stream.key), view.champion_of(stream)

    def copy(self, found: tuple[Stream, str]) -> tuple[StreamKey, str, _Work]:
        (stream, name), self.pairs_copied = found, 0
        if stream is not self._stream:
            self._turn_to(stream)
        window = stream.windows[name]
        if self._just_auc and stream.ranked:
            known: Figures = {"truncated": int(window.truncated)}
            known["positives"], known["negatives"] = window.positives, window.negatives
            if (auc := window.auc) is not None:
                known["auc"] = auc
            return stream.key, name, _Work(JUST_AUC, (known, [], self._reference))
        champion, rival, of_rival = self._champion, None, None
        if champion and (rival := champion.windows.get(name)) is not None:
            of_rival = champion.state.serial, rival.revision
        stamp = window.revision, window.truncated, stream.settings, self._calibration, self._reference, of_rival
        kept = self._kept.get(name)
        if not (kept and kept[0] == stamp and kept[1].covers(self._wanted)):
            kept = self._kept[name] = stamp, self._work(stream, name, rival if self._compared else None)
        return stream.key, name, kept[1]

    def _work(self, stream: Stream, name: str, rival: Window | None) -> _Work:
        """Windows that hold every pair that their stream ever had share one, as most do where streams are many."""
        window, log = stream.windows[name], stream.log
        whole = len(window) == log.end and not log.consecutive_from and rival is None
        if whole and self._whole:
            other, revision, work = self._whole
            if other.revision == revision and len(other) == log.end:
                return work
        known: Figures = {"truncated": int(window.truncated)}
        if (newest := window.newest_prediction()) is not None:
            known["newest_prediction_timestamp_seconds"] = newest
        given = contents_of(stream, name), stream.classes, self._options, self._wanted, self._calibration
        parts: list[Callable[[], Figures]] = [partial(figures_of, *given)]
        if self._grouped and stream.settings.group and not stream.key.segment:
            parts.append(partial(grouped_figures, window.pairs()))
        if rival is not None:
            parts.append(partial(champion_figures, window.pairs(), rival.pairs(), self._options))
        self.pairs_copied = len(parts) * len(window) + len(rival or ())
        work = _Work(self._wanted, (known, parts, self._reference))
        if whole:
            self._whole = window, window.revision, work
        return work
