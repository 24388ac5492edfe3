"""Choose windows, and work out their figures. Call inside `Engine.reading`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from aucsketch.figures import Options, binary_figures, champion_figures, multiclass_figures
from aucsketch.windows import Window
from aucwatch.config.model import ModelSettings
from aucwatch.engine.engine import Engine
from aucwatch.streams.stream import Stream

Wanted = frozenset[str] | None
"""Keys of figures. None: all."""

UNNAMED = ""
"""Among hidden models, this stands for those that a source is still to bring, and cannot name. No model has it."""

_CHAMPION = frozenset({"champion_auc_difference", "champion_p_value", "champion_shared_ids"})


@dataclass(frozen=True, slots=True)
class Selection:
    """None matches everything; the empty text matches the empty version or the whole stream."""

    model: str | None = None
    version: str | None = None
    segment: str | None = None
    window: str | None = None
    without_window: str | None = None
    """For `replay`. It is no filter of the routes."""

    def matches(self, model: str, version: str | None = None, segment: str | None = None) -> bool:
        pairs = (self.model, model), (self.version, version), (self.segment, segment)
        return all(wanted is None or found is None or wanted == found for wanted, found in pairs)


EVERYTHING = Selection()


@dataclass(slots=True)
class _Cached:
    stamp: Any
    wanted: Wanted
    figures: dict[str, float]


_own: WeakKeyDictionary[Window, _Cached] = WeakKeyDictionary()
_against_champion: WeakKeyDictionary[Window, _Cached] = WeakKeyDictionary()


def selected_streams(engine: Engine, selection: Selection) -> list[Stream]:
    streams, hidden = engine.catalog.streams, engine.hidden_models()
    return [streams[key] for key in sorted(streams) if key.model not in hidden and selection.matches(*key)]


def selected_windows(engine: Engine, selection: Selection) -> Iterator[tuple[Stream, str, Window]]:
    for stream in selected_streams(engine, selection):
        for name, window in stream.windows.items():
            if selection.window in (None, name) and name != selection.without_window:
                yield stream, name, window


def options_of(settings: ModelSettings) -> Options:
    return Options(settings.max_fpr, settings.threshold, flipped=settings.higher_score == "negative")


def figures_of(engine: Engine, stream: Stream, name: str, wanted: Wanted = None) -> dict[str, float]:
    """The defined figures of a window: at least the wanted ones."""
    window = stream.windows[name]
    figures = _own_figures(stream, window, wanted) | {"truncated": int(window.truncated)}
    if wanted is None or wanted & _CHAMPION:
        figures |= _champion_figures(engine, stream, name)
    return with_reference(engine, stream, figures)


def with_reference(engine: Engine, stream: Stream, figures: dict[str, float]) -> dict[str, float]:
    reference = engine.signals.reference_auc(stream.key.model, stream.key.segment)
    if reference is not None:
        figures["reference_auc"] = reference
        if "auc" in figures:
            figures["auc_drift"] = figures["auc"] - reference
            figures["gini_drift"] = 2 * figures["auc_drift"]
    return figures


def _own_figures(stream: Stream, window: Window, wanted: Wanted) -> dict[str, float]:
    stamp, cached = (window.revision, stream.settings), _own.get(window)
    if cached is None or cached.stamp != stamp or cached.wanted not in (None, wanted):
        if stream.binary:
            keys = None if wanted is None else wanted | {"auc"}
            figures = binary_figures(window.table(), options_of(stream.settings), keys)
        else:
            figures = multiclass_figures(window.pairs(), len(stream.settings.classes or ()))
        if (newest := window.newest_prediction()) is not None:
            figures["newest_prediction_timestamp_seconds"] = newest
        cached = _own[window] = _Cached(stamp, wanted, figures)
    return cached.figures


def _champion_figures(engine: Engine, stream: Stream, name: str) -> dict[str, float]:
    version = stream.settings.champion
    if version is None or version == stream.key.version or not stream.binary:
        return {}
    champion = engine.catalog.streams.get(stream.key._replace(version=version))
    if champion is None:
        return {}
    window, rival = stream.windows[name], champion.windows[name]
    stamp, cached = (window.revision, champion.state.serial, rival.revision), _against_champion.get(window)
    if cached is None or cached.stamp != stamp:
        cached = _against_champion[window] = _Cached(stamp, None, champion_figures(window.pairs(), rival.pairs()))
    return cached.figures
