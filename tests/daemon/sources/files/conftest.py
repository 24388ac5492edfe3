import json
import time

import pytest

from aucwatch.config.model import FieldMapping, FileSource
from aucwatch.sources.files.follower import Follower


class Folder:
    """A followed folder under a clock of the test's own. Each event's score is its number."""

    def __init__(self, path, writer):
        self.path = path
        self.writer = writer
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
        self.writer.running = f"file:{pattern}"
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
def folder(tmp_path, channel):
    (tmp_path / "logs").mkdir()
    folder = Folder(tmp_path / "logs", channel)
    yield folder
    folder.follower.close()
