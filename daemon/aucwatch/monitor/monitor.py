"""The windows, cohorts and signals of some models. The engine has one, and each recompute fills another."""

from collections.abc import Collection, Container, Iterator, Mapping, MutableMapping

import numpy as np

from aucsketch.arrays import groups
from aucwatch.config.model import HOUR, Settings
from aucwatch.history.snapshot import Snapshot
from aucwatch.monitor.catalog import Catalog
from aucwatch.monitor.cohorts import Cohorts
from aucwatch.monitor.joined import ABSENT, JoinedRows
from aucwatch.monitor.routing import route
from aucwatch.monitor.signals import Signals
from aucwatch.priority import giving_way

_LARGE_PERIOD = 1_000_000


class Monitor:
    def __init__(
        self, settings: Settings, serials: Iterator[int] | None = None, saved: MutableMapping[str, bytes] | None = None
    ) -> None:
        self.catalog = Catalog(settings, serials)
        self.cohorts = Cohorts(saved or {})
        self.signals = Signals(self.catalog, self.cohorts, saved or {})
        self.unsegmented = 0

    def step(self, joined: JoinedRows, now: float, owners: Mapping[int, Snapshot]) -> None:
        """Take some rows, and move the windows up to `now`. `owners` has the history of each version."""
        for serial, rows in groups(joined.version):
            if (snapshot := owners.get(serial)) is not None:
                if serial not in self.catalog.versions and (joined.before.take(rows) == ABSENT).any():
                    self.catalog.admit_version(snapshot.model, snapshot.versions[serial], serial)
                self.cohorts.note(snapshot, joined, rows, self.catalog.settings)
        for rows_of_run, corrects in joined.runs():
            routed = route(rows_of_run, self.catalog, corrects)
            self.unsegmented += routed.unsegmented
            self.signals.observe([update for update in routed.updates if update.key not in routed.displaced])
            self.signals.drop(routed.displaced, idle=True)
        for stream in giving_way([each for each in self.catalog.streams.values() if each.due <= now]):
            stream.advance(now)

    def look(self, snapshots: Collection[Snapshot], reached: float, work: float) -> float:
        """Judge the cohorts of these models, having spent about so much work on their figures. Returns what is left."""
        settings = self.catalog.settings
        for snapshot in snapshots:
            for start, rows in self.cohorts.outdated(snapshot, settings, reached):
                # A very large period is left until it is an hour old, since it would be outdated again at once.
                is_growing = rows > _LARGE_PERIOD and reached < start + HOUR and work < np.inf
                if work > 0 and not is_growing:
                    self.cohorts.refresh(snapshot, settings, reached, start)
                    work -= rows
        if reached > -np.inf:
            self.signals.look(reached, {snapshot.model for snapshot in snapshots})
            for snapshot in snapshots:
                self.cohorts.close_old(snapshot, settings, reached)
        return work

    def last_figures(self, snapshot: Snapshot, reached: float) -> None:
        """Of the cohorts that eviction of the oldest part is about to cut short.

        All are worked out, since a pause, or a step that comes after the eviction, may have left a change unmarked.
        """
        latest = snapshot.predictions.parts[0].zones[:, 1].max()
        for start in self.cohorts.starts(snapshot.model):
            if snapshot.periods_since < start <= latest:
                self.cohorts.periods_of(snapshot.model).outdated.setdefault(start)
        for start, _ in self.cohorts.outdated(snapshot, self.catalog.settings, reached):
            if start <= latest:
                self.cohorts.refresh(snapshot, self.catalog.settings, reached, start)

    def retire(self, now: float, spared: Container[str] = ()) -> None:
        self.signals.drop(self.catalog.retire(now, spared), idle=True)

    def forget(self, models: Collection[str], version: str | None) -> None:
        dropped = self.catalog.drop_versions(lambda each: each.model in models and version in (None, each.name))
        for model in models:
            self.cohorts.drop(model, lambda key: version in (None, key[2]))
            self.cohorts.forget_earlier(model, lambda key: version in (None, key[2]))
            if version is None:
                self.cohorts.periods.remove((model,))
        self.signals.drop(dropped, list(models) if version is None else ())
