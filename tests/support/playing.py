"""An engine with no store, whose clock is the time of the events that it is given."""

import math

import numpy as np

from aucwatch.clock import Clock
from aucwatch.config.model import Settings
from aucwatch.history.history import History
from aucwatch.monitor.commands import Ingest, Tick
from aucwatch.monitor.engine import Engine
from aucwatch.monitor.follower import Arrived, Follower


def new_engine():
    return Engine(History(Settings()))


def play(engine, batch, now=-math.inf):
    """Each row arrives at its own time, in the order given."""
    engine.apply(Ingest(None, batch))
    for model, paused in engine.followers.items():
        settings = engine.settings.of(model)
        follower = engine.followers[model] = Follower(settings.labels, paused.seen)
        for joined in follower.follow([Arrived(engine.history.snapshot(model), -math.inf)], settings):
            joined.moment = np.fmax.accumulate(np.fmax(joined.predicted, engine.now))
            engine.steps.add([joined], -math.inf, len(engine.catalog.streams))
            engine.progress.now = joined.moment.item(-1)
    engine.apply(Tick(Clock(max(now, engine.now))))
