import math

import numpy as np
import pytest

from aucwatch.config.model import ModelSettings, Settings, WindowSpec
from aucwatch.events import Batch, Texts
from aucwatch.export.view import View
from aucwatch.monitor.commands import Configure
from aucwatch.monitor.stream import StreamKey
from aucwatch.page import Timelines
from aucwatch.page.views import read_detail
from tests.support.playing import new_engine, play


class Watched:
    """An engine replaying the model `m` through one window, and its timeline."""

    def __init__(self, window=2000, live=False, **settings):
        self.engine, self.timeline, self.now = new_engine(), Timelines(live), -math.inf
        model = ModelSettings(windows=(WindowSpec("w", pairs=window),), **settings)
        self.engine.apply(Configure(self.now, Settings(model), []))

    def send(self, pairs, now=None, version="", **segments):
        """Apply the pairs, and sample."""
        rows, self.now = len(pairs), self.now if now is None else now
        label = Texts(["0", "1"], pairs.label.astype(np.int32))
        batch = Batch(np.arange(rows), Texts.same("m", rows), Texts.same(version, rows), label, pairs.score, pairs.time)
        batch.segments = {name: Texts.of(values.tolist()) for name, values in segments.items()}
        batch.weight = pairs.weight
        play(self.engine, batch, self.now)
        self.timeline.sample(View(self.engine))

    def detail(self, version="", segment=""):
        return read_detail(View(self.engine), self.timeline, StreamKey("m", version, segment), "w")

    def past(self, **stream):
        return {name: np.array(column) for name, column in self.detail(**stream)["timeline"].items()}


@pytest.fixture
def watched():
    return Watched


@pytest.fixture
def rng():
    return np.random.default_rng(5)
