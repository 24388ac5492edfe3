"""Reasons why a replay's figures may not be what they seem."""

import math
from collections.abc import Iterator, Sequence

from aucwatch.config.model import DAY, Horizon
from aucwatch.monitor.engine import Engine
from aucwatch.replay.reading import Events
from aucwatch.replay.terminal import counted


def after_until(events: Events) -> tuple[str, ...]:
    """It was asked for, so it is no warning, but whoever is handed the report must be told."""
    return (f"{counted(events.after_until, 'event')} after --until left out.",) * bool(events.after_until)


def cautions(engine: Engine, events: Events, horizons: Sequence[Horizon]) -> Iterator[str]:
    engine.catch_up()
    totals, versions = engine.totals, engine.catalog.versions.values()
    if totals.conflicting:
        yield (
            f"Not applied: {counted(totals.conflicting, 'conflicting label')}, for ids that have another which is no "
            "older. A label with a later time replaces an earlier one, and with --replace any label does."
        )
    if totals.late:
        stated = (each for version in versions if (each := engine.settings.of(version.model).labels).cutoff < math.inf)
        waits = {each.all_horizons[-1].name: None for each in stated}
        yield (
            f"Not applied: {counted(totals.late, 'late label')}. The windows count only labels that came within "
            f"the labels.wait of {' or '.join(waits)}. To count them all, set it to auto."
        )
    if horizons and any(each.labelled for each in versions) and not any(any(each.delays) for each in versions):
        yield (
            "Here no label has a time of its own, so every horizon counts all the labels, however long they took. "
            "--label-time names the column that says when each became known."
        )
    span = events.last - events.first
    if events.timed_count and (beyond := [horizon.name for horizon in horizons if horizon.seconds > span]):
        yield (
            f"The data spans only {span / DAY:,.1f} days, so the figures at {' and '.join(beyond)} lack any label "
            "that takes longer than that."
        )
