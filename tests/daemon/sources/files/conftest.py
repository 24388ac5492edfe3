import json
import time
from types import SimpleNamespace

import pytest

from aucwatch.commit.watermark import Progress
from aucwatch.config.model import FieldMapping, FileSource, Settings
from aucwatch.decode import check
from aucwatch.errors import WritesRefused
from aucwatch.sources.files.follower import Follower


class FakeWriter:
    def __init__(self):
        self.settings = Settings()
        self.scores, self.rejections, self.progress = [], [], Progress()
        self.stored = {}
        self.refusing = False
        self.deliveries = 0

    def positions(self, source):
        return dict(self.stored)

    def submit(self, submissions):
        if self.refusing:
            raise WritesRefused("the disk is full")
        (submission,) = submissions
        self.deliveries += 1
        moved = {key: position for (_, key), position in submission.positions.items()}
        self.stored = {key: value for key, value in (self.stored | moved).items() if value is not None}
        checked = check(submission.events, self.settings, None)
        submission.before_commit(checked.batch)
        self.scores += checked.batch.score.tolist()
        place = submission.place.removesuffix(", line")
        self.rejections += [(place, rejection.line) for part in checked.rejections for rejection in part]
        return SimpleNamespace(result=list)

    def report_progress(self, source, progress):
        self.progress = progress


class Folder:
    """A followed folder under a clock of the test's own. Each event's score is its number."""

    def __init__(self, path):
        self.path = path
        self.writer = FakeWriter()
        self.now = time.time()
        self.follower = None
        self.start()

    def __truediv__(self, name):
        return self.path / name

    @property
    def seen(self):
        return self.writer.scores

    def start(self, pattern="*", mapping=None):
        if self.follower:
            self.follower.close()
        self.follower = Follower(FileSource(str(self.path / pattern), pattern, mapping or FieldMapping()), self.writer)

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
