"""The model as a whole, over all its versions: its lines in the list, its cohorts and the episodes that concern it."""

from collections import defaultdict
from copy import copy
from typing import Any

from aucwatch.export.cohorts import cohort_figures
from aucwatch.export.models import ModelFigures, Models
from aucwatch.export.view import Selection, View
from aucwatch.monitor.signals import DriftEvent
from aucwatch.monitor.signals.incidents import Incident, figures_of, incidents_of
from aucwatch.monitor.stream import ALL_VERSIONS, Stream
from aucwatch.page.rows import Row, firing_of, shortfall

_COHORTS = 120
_INCIDENTS = 20
_EPISODES_OF_ONE = 12


def narrowed(view: View, streams: list[Stream], window: str) -> View:
    """The same moment, with only these streams in the models as a whole, and only this window."""
    part, names = copy(view), {(stream.key.model, stream.key.segment) for stream in streams}
    part.selection, part.model_streams = Selection(window=window), streams
    part.cohort_names = [name for name in view.cohort_names if name in names]
    return part


def model_row(found: ModelFigures, firing: dict[str, bool]) -> Row:
    return Row(
        found.model,
        ALL_VERSIONS,
        found.segment,
        found.window,
        found.positives + found.negatives,
        found.auc,
        found.reference_auc,
        firing_of(firing),
        shortfall=shortfall(found.auc, found.reference_auc, found.positives, found.negatives),
    )


def with_models(view: View, rows: list[Row]) -> tuple[list[Row], dict[str, bool]]:
    """Add the models as a whole, and tell for each model whether a signal that can page is armed.

    A model with one version gets no line of its own: that version's shows its signals. Nor does a quiet segment.
    """
    families = defaultdict[tuple[str, str], list[Stream]](list)
    for stream in view.model_streams:
        if stream.binary:
            families[stream.key.model, stream.key.segment].append(stream)
    signals = view.engine.signals
    firing = dict(view.copies(families, lambda name: (name, signals.model_status(*name, brief=True).firing)))
    for row in rows:
        if len(families.get(name := (row.model, row.segment), ())) == 1:
            row.firing = list(dict.fromkeys(row.firing + firing_of(firing[name])))

    by_window = defaultdict[str, list[Stream]](list)
    for name, family in families.items():
        if not name[1] or name[1].startswith("class=") or (len(family) > 1 and any(firing[name].values())):
            by_window[next(iter(family[0].windows))] += family
    added, watched = [], dict.fromkeys((row.model for row in rows), False)
    for window, streams in by_window.items():
        models = Models(narrowed(view, streams, window))
        watched |= models.watched(view.signals(streams))
        pooled = {(found.model, found.segment): found for found in models.windows}
        for name in dict.fromkeys((stream.key.model, stream.key.segment) for stream in streams):
            if len(families[name]) > 1:
                added.append(model_row(pooled.get(name) or empty_figures(*name, window), firing[name]))
    early = [row for row in added + rows if "early" in row.firing]
    for row, state in zip(early, view.copies(early, lambda row: signals.early(row.model, row.segment)), strict=True):
        row.projected = projection.auc if state and (projection := state.projection) else None
    return added + rows, watched


def empty_figures(model: str, segment: str, window: str) -> ModelFigures:
    """For a model whose champion has sent nothing."""
    return ModelFigures(model, segment, window, 0, 0, None, None, None)


def cohort_table(part: View, version: str) -> dict[str, Any]:
    """The latest cohorts, newest first, each with a cell for each horizon."""
    rows = defaultdict[tuple[str, str], dict[str, Any]](dict)
    for found in cohort_figures(part):
        if found.start and version in (ALL_VERSIONS, found.version):
            auc, lower, upper = (value and round(value, 4) for value in (found.auc, found.auc_lower, found.auc_upper))
            rows[found.start, found.version][found.horizon] = auc, lower, upper, found.positives, found.complete
    latest = sorted(rows, reverse=True)[:_COHORTS]
    return {
        "cohorts": [{"start": start, "version": name, "cells": rows[start, name]} for start, name in latest],
        "cohort_count": len(rows),
    }


def incident_list(events: list[DriftEvent]) -> dict[str, Any]:
    """Those that are open, and then the latest."""

    def shown(incident: Incident) -> dict[str, Any]:
        # Segments are many, and must not crowd out the whole streams.
        parts = sorted(incident.episodes, key=lambda episode: (bool(episode.fire.segment), episode.clear is not None))
        suspects = [(each.feature, figures_of(each)) for each in incident.features]
        return incident.as_json() | {"parts": parts[:_EPISODES_OF_ONE], "suspects": suspects}

    found = incidents_of(events)[::-1]
    found.sort(key=lambda incident: incident.ended is not None)
    return {"incidents": [shown(incident) for incident in found[:_INCIDENTS]], "incident_count": len(found)}
