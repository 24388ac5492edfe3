"""Each model as a whole, over all its versions: its AUC, its signals, its features and what it is projected to show."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from itertools import chain, groupby
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import Struct, to_builtins

from aucsketch.cohorts.pooling import Tally, pool
from aucsketch.pairs import Pairs
from aucwatch.export.cohorts import HorizonFigures, horizon_figures
from aucwatch.export.figures import JUST_AUC, WindowFigures, table_of, window_figures
from aucwatch.export.view import View
from aucwatch.monitor.signals import StreamStatus
from aucwatch.monitor.signals.records import Unarmed
from aucwatch.monitor.signals.timeline import rfc3339
from aucwatch.monitor.stream import Stream, StreamKey


class ModelFigures(Struct):
    """Only pairs of the same version are compared."""

    model: str
    segment: str
    window: str
    positives: int
    negatives: int
    auc: float | None
    gini: float | None
    reference_auc: float | None


class ModelSignals(Struct):
    model: str
    segment: str
    firing: dict[str, bool]
    unarmed: dict[str, Unarmed]


class Models:
    def __init__(
        self, view: View, without_window: str | None = None, known: Iterable[WindowFigures] | None = None
    ) -> None:
        """`known` has the figures of the windows of `view.model_streams`, if the caller has read them."""
        streams = [stream for stream in view.model_streams if stream.binary]
        names = sorted({(stream.key.model, stream.key.segment) for stream in streams})
        self.windows: list[ModelFigures] = []
        self.signals: list[ModelSignals] = []
        self.projections: list[dict[str, Any]] = []
        self.horizons: list[HorizonFigures] = []
        self.features: list[dict[str, Any]] = []

        counted = {each.key: each for each in streams if each.settings.champion in (None, each.key.version)}
        if known is None:
            windows = [each for each in view.windows(counted.values()) if each[1] != without_window]
            known = window_figures(view, windows, JUST_AUC)
        parts = defaultdict[tuple[str, str], list[list[WindowFigures]]](list)
        for key, own in groupby(known, attrgetter("stream")):
            if key in counted:
                parts[key.model, key.segment].append(list(own))

        for name, (status, reference, early) in zip(
            names, view.copies(names, lambda name: _copy(view, *name)), strict=True
        ):
            for window, positives, negatives, auc in _together(view, parts[name], counted):
                gini = None if auc is None else 2 * auc - 1
                self.windows.append(ModelFigures(*name, window, positives, negatives, auc, gini, reference))
            self.signals.append(ModelSignals(*name, status.firing, status.unarmed))
            if view.has_cohorts(*name):
                self.horizons += horizon_figures(view, *name, early and early.detector)
            if early and (found := early.projection):
                span = {"model": name[0], "segment": name[1], "from": rfc3339(found.start), "to": rfc3339(found.end)}
                self.projections.append(span | {"auc": found.auc, "auc_lower": found.lower, "auc_upper": found.upper})
        featured = [model for model in dict.fromkeys(model for model, _ in names) if view.settings.of(model).features]
        for rows in view.copies(featured, lambda model: list(_feature_rows(view, model))):
            self.features += rows

    def watched(self, statuses: dict[Any, StreamStatus]) -> dict[str, bool]:
        """For each model, whether a signal that can page is armed, for it or for one of its versions."""
        found = dict.fromkeys((each.model for each in self.signals), False)
        for each in self.signals:
            found[each.model] |= _is_whole(each.segment) and not each.firing.keys().isdisjoint({"sequential", "early"})
        for key, status in statuses.items():
            if key.model in found and _is_whole(key.segment):
                found[key.model] |= "level" in status.firing
        return found


def _together(
    view: View, versions: list[list[WindowFigures]], streams: dict[StreamKey, Stream]
) -> list[tuple[str, int, int, float | None]]:
    """From the windows of each version, the name, positives, negatives and AUC of each of the model's."""
    if len(versions) == 1:
        return [(row.window, *_sizes(row), row.figures.get("auc")) for row in versions[0]]
    by_window = defaultdict[str, list[tuple[Stream, Tally]]](list)
    for row in chain.from_iterable(versions):
        comparisons = row.figures.get("comparisons", math.prod(sizes := _sizes(row)))
        by_window[row.window].append((streams[row.stream], Tally(*sizes, comparisons, row.figures.get("auc"))))
    wholes = {name: model_window(view, name, own) for name, own in by_window.items()}
    return [(name, whole.positives, whole.negatives, whole.auc) for name, whole in wholes.items()]


def _sizes(row: WindowFigures) -> tuple[int, int]:
    return int(row.figures["positives"]), int(row.figures["negatives"])


def model_window(view: View, name: str, versions: Sequence[tuple[Stream, Tally]]) -> Tally:
    """From each version's window of this name. One of N pairs has the model's latest N, and not N of every version."""
    if len(versions) == 1:
        return versions[0][1]
    size = next(spec.pairs for spec in versions[0][0].settings.windows if spec.name == name)
    if size is None or sum(tally.positives + tally.negatives for _, tally in versions) <= size:
        return pool(tally for _, tally in versions)
    with view.engine.lock:
        ends = [_latest_time(stream) for stream, _ in versions]
    # Among pairs of one time or of none, those of the newer version are taken for the later.
    order = sorted(range(len(versions)), key=lambda n: (ends[n], versions[n][0].state.serial), reverse=True)
    copies, times = dict[int, Pairs](), np.empty(0)
    for n in order:
        if np.count_nonzero(times > ends[n]) >= size:
            break
        with view.engine.lock:
            copies[n] = versions[n][0].windows[name].pairs()
        times = np.append(times, copies[n].time)
    oldest_first = sorted(copies, key=lambda n: versions[n][0].state.serial)
    times = np.fmax(np.concatenate([copies[n].time for n in oldest_first]), -np.inf)
    chosen = np.zeros(len(times), np.bool_)
    chosen[times.argsort(kind="stable")[-size:]] = True
    cuts = np.cumsum([len(copies[n]) for n in oldest_first])
    return pool(
        versions[n][1] if rows.all() else Tally.of(table_of(copies[n][rows]))
        for n, rows in zip(oldest_first, np.split(chosen, cuts[:-1]), strict=True)
        if rows.any()
    )


def _latest_time(stream: Stream) -> float:
    return max((block.latest()[0] for block in stream.log.blocks(0, stream.log.end)), default=-math.inf)


def _is_whole(segment: str) -> bool:
    return not segment or segment.startswith("class=")


def _copy(view: View, model: str, segment: str) -> tuple[StreamStatus, float | None, Any]:
    signals = view.engine.signals
    reference, early = signals.references.of_model(model, segment), signals.early(model, segment)
    if early:
        early = copy(early)
        early.detector = copy(early.detector)
    return signals.model_status(model, segment), reference.auc if reference else None, early


def _feature_rows(view: View, model: str) -> Iterator[dict[str, Any]]:
    signals = view.engine.signals
    reference = signals.features.of(model)
    if monitor := signals.monitor(model) or (reference and reference.monitor):
        yield from ({"model": model} | to_builtins(row) for row in monitor.figures())
    else:
        unknown = dict.fromkeys(("psi", "missing", "reference_missing", "auc", "reference_auc"))
        yield from (
            {"model": model, "feature": each.name, "kind": each.kind} | unknown
            for each in view.settings.of(model).features
        )
