from types import SimpleNamespace

import pytest

from aucwatch.commit.rereads import Rereads
from aucwatch.commit.submission import Submission
from aucwatch.commit.watermark import Progress
from aucwatch.config.model import Settings
from aucwatch.decode import check
from aucwatch.errors import WritesRefused


class FakeWriter:
    """Keeps what a daemon would store, and is a channel too. `commits_left` stands for a kill after that many."""

    def __init__(self):
        self.settings, self.stored, self.progress = Settings(), {}, Progress()
        self.scores, self.batches, self.rejections = [], [], []
        self.refusing, self.commits_left, self.deliveries, self.running = False, -1, 0, None
        self.forget_rows()

    def forget_rows(self):
        self._rereads = Rereads(self.positions)

    def positions(self, source):
        return dict(self.stored.get(source, {}))

    def former_positions(self, prefix):
        former = [source for source in self.stored if source.startswith(prefix) and source != self.running]
        return {(source, name): data for source in former for name, data in self.stored[source].items()}

    def submit(self, submissions):
        if self.refusing or not self.commits_left:
            raise WritesRefused("the disk is full")
        self.commits_left, self.deliveries = self.commits_left - 1, self.deliveries + 1
        for submission in submissions:
            self._take(submission)
        return SimpleNamespace(result=list)

    def _take(self, submission):
        checked = check(submission.events, self.settings, None)
        batch = checked.batch
        if submission.before_commit:
            submission.before_commit(batch)
        if submission.readings:
            batch = batch[~self._rereads.sift(submission.readings, batch, 0)]
        for (source, name), data in (submission.positions | self._rereads.hand_over(0)).items():
            self.stored.setdefault(source, {})[name] = data
            if data is None:
                del self.stored[source][name]
        self.batches += [batch] * bool(len(batch))
        self.scores += batch.score.tolist()
        place = submission.place.removesuffix(", line")
        self.rejections += [(place, rejection.line) for part in checked.rejections for rejection in part]

    def deliver(self, place, events, positions, reading=None):
        if events or positions:
            self.submit([Submission(place, events, positions, readings=[reading] if reading else ())])

    def report_progress(self, source, progress):
        self.progress = progress


@pytest.fixture
def channel():
    return FakeWriter()
