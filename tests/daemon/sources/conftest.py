import pytest

from aucwatch.config.model import Settings
from aucwatch.decode import check
from aucwatch.errors import WritesRefused


class FakeChannel:
    """Keeps what a daemon would store. `commits_left` stands for a kill after that many commits."""

    def __init__(self):
        self.settings, self.stored, self.commits_left = Settings(), {}, -1
        self.scores, self.batches, self.rejections = [], [], []

    def positions(self, source):
        return {name: position for (owner, name), position in self.stored.items() if owner == source}

    def deliver(self, place, events, positions):
        if not (events or positions):
            return
        if not self.commits_left:
            raise WritesRefused("killed")
        self.commits_left -= 1
        self.stored = {key: value for key, value in (self.stored | positions).items() if value is not None}
        if events:
            checked = check(events, self.settings, None)
            self.batches.append(checked.batch)
            self.scores += checked.batch.score.tolist()
            self.rejections += [(place, rejection.line) for part in checked.rejections for rejection in part]


@pytest.fixture
def channel():
    return FakeChannel()
