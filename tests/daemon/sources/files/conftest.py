import json
import math
import time

import numpy as np
import pytest

from aucwatch.config.model import FieldMapping, FileSource, Settings
from aucwatch.decode import check
from aucwatch.errors import WritesRefused
from aucwatch.sources.files.follower import Follower
from aucwatch.sources.intake import Receipt


class FakeIntake:
    def __init__(self):
        self.settings = Settings()
        self.scores, self.rejections, self.backlog = [], [], [-math.inf]
        self.stored = {}
        self.refusing = False
        self.deliveries = 0

    def positions(self, source):
        return dict(self.stored)

    def deliver(self, source, raw_batches, positions, place=None):
        if self.refusing:
            raise WritesRefused("the disk is full")
        self.deliveries += 1
        self.stored = {key: value for key, value in (self.stored | positions).items() if value is not None}
        if not raw_batches:
            return Receipt(0, 0, [], None)
        checked = check(raw_batches, self.settings, None)
        rejections = [rejection for part in checked.rejections for rejection in part]
        self.scores += checked.batch.score.tolist()
        self.rejections += [(place, rejection.line) for rejection in rejections]
        times = checked.batch.time[~np.isnan(checked.batch.time)]
        return Receipt(len(checked.batch), 0, rejections, float(times.max()) if len(times) else None)

    def report_backlog(self, source, reached):
        if reached != self.backlog[-1]:
            self.backlog.append(reached)


class Folder:
    """A followed folder under a clock of the test's own. Each event's score is its number."""

    def __init__(self, path):
        self.path = path
        self.intake = FakeIntake()
        self.now = time.time()
        self.follower = None
        self.start()

    def __truediv__(self, name):
        return self.path / name

    @property
    def seen(self):
        return self.intake.scores

    def start(self, pattern="*", mapping=None):
        if self.follower:
            self.follower.close()
        self.follower = Follower(FileSource(str(self.path / pattern), pattern, mapping or FieldMapping()), self.intake)

    def lines(self, numbers, **fields):
        return "".join(json.dumps({"score": number, "label": 1, **fields}) + "\n" for number in numbers).encode()

    def append(self, name, data):
        with (self / name).open("ab") as file:
            file.write(data if isinstance(data, bytes) else self.lines(data))

    def step(self, seconds=0):
        self.now += seconds
        return self.follower.step(self.now)

    def poll(self, seconds=1):
        """Let time pass, and do all that is due."""
        self.now += seconds
        for _ in range(10_000):
            if not self.step():
                return self.seen
        raise AssertionError("the follower never rests")

    def settle(self):
        for _ in range(4):
            self.poll(10)
        return self.seen


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "logs").mkdir()
    folder = Folder(tmp_path / "logs")
    yield folder
    folder.follower.close()
