import math

import numpy as np
import pytest

from aucwatch.config.model import ModelSettings, Settings, WindowSpec
from aucwatch.events import Batch, Texts
from aucwatch.export.view import View
from aucwatch.monitor.commands import Configure
from aucwatch.monitor.signals import Signals
from aucwatch.monitor.stream import StreamKey
from tests.support.playing import new_engine, play


class Rig:
    """An engine replaying one model, and a store for its signals."""

    def __init__(self, file=None, **settings):
        self.engine, self.stored, self.now = new_engine(), {}, -math.inf
        self.configure(file, **settings)

    def configure(self, file=None, **settings):
        model = ModelSettings(**{"windows": (WindowSpec("5000", pairs=5000),)} | settings)
        self.engine.apply(Configure(self.now, Settings(model), [] if file is None else [(None, file)]))

    @staticmethod
    def batch(pairs, version="", **segments):
        rows = len(pairs)
        versions = Texts.same(version, rows) if isinstance(version, str) else Texts.of(version.tolist())
        label = Texts(["0", "1", "2"], pairs.label.astype(np.int32))
        batch = Batch(np.arange(rows), Texts.same("m", rows), versions, label, pairs.score, pairs.time)
        batch.segments = {name: Texts.of(values.tolist()) for name, values in segments.items()}
        return batch

    def send(self, events, version=""):
        batch = events if isinstance(events, Batch) else self.batch(events, version)
        self.now = float(np.fmax.reduce(batch.time, initial=self.now))
        play(self.engine, batch, self.now)

    @property
    def signals(self):
        with self.engine.caught_up():
            return self.engine.signals

    def save(self):
        changes = self.signals.changes()
        self.stored = {name: data for name, data in (self.stored | changes).items() if data is not None}
        return sum(len(data or b"") for data in changes.values())

    def restart(self):
        self.save()
        self.engine.signals = self.engine.monitor.signals = Signals(
            self.engine.catalog, self.engine.cohorts, dict(self.stored)
        )

    def references(self):
        return View(self.engine).references()

    def firing(self, version="", segment=""):
        return self.signals.status(StreamKey("m", version, segment)).firing

    def events(self, signal, segment=""):
        return [event for event in self.signals.episodes.events() if (event.signal, event.segment) == (signal, segment)]


@pytest.fixture
def rig():
    return Rig


@pytest.fixture
def rng():
    return np.random.default_rng(11)
