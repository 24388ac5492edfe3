"""A store and its recorder with no thread and no socket, for tests that read as timelines."""

from datetime import datetime

import yaml
from msgspec import to_builtins

from aucwatch.commit.recorder import Recorder
from aucwatch.commit.store import Store
from aucwatch.commit.submission import Submission
from aucwatch.config.load import load_config
from aucwatch.decode import parse_body
from aucwatch.export.cohorts import cohort_figures
from aucwatch.export.report import Report
from aucwatch.export.view import Selection, View
from aucwatch.monitor.commands import Configure
from tests.support.daemon import START, json_lines, settle, tick_fully

MINUTE, HOUR, DAY = 60, 3600, 86400


def seconds(stamp):
    return datetime.fromisoformat(stamp).timestamp()


def contents(folder):
    """Of a state's files, but for SQLite's index of its log, which any reader changes."""
    files = (file for file in folder.rglob("*") if file.is_file() and not file.name.endswith("-shm"))
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


class Rig:
    def __init__(self, folder, config=None, now=START):
        self.folder, self.state, self.now = folder, folder / "aucwatch-data", now
        self._read(config or {})
        self.start()

    def _read(self, config):
        (self.folder / "aucwatch.yaml").write_text(yaml.safe_dump(config))
        self.config = load_config(self.folder / "aucwatch.yaml")

    def start(self):
        self.store = Store.open(self.state)
        self.engine, self.recorder = self.store.engine, Recorder(self.store, lambda: self.now)
        self.recorder.execute(Configure(self.now, self.config.settings))

    def close(self):
        """As a crash does: no checkpoint."""
        self.recorder.recomputes.close()
        self.store.close()

    def restart(self, after=0, checkpoint=False, config=None):
        if checkpoint:
            self.store.checkpoint()
        self.close()
        self.now += after
        if config is not None:
            self._read(config)
        self.start()

    def reload(self, config):
        self._read(config)
        self.recorder.execute(Configure(self.now, self.config.settings))

    def submission(self, events, key=None):
        raw = parse_body(json_lines(events), "", self.config.mapping, self.config.settings)
        return Submission("test, line", [raw], request=key)

    def send(self, *events, key=None):
        return self.recorder.record([self.submission(events, key)])[0]

    def advance(self, seconds):
        self.now += seconds
        tick_fully(self.recorder)

    def view(self, **selection):
        settle(self.recorder)
        return View(self.engine, Selection(**selection))

    def report(self, **selection):
        return Report(self.view(**selection)).as_json()

    def cohorts(self, **selection):
        return to_builtins(list(cohort_figures(self.view(**selection))))

    def window(self, **selection):
        return self.report(**selection)["windows"][0]

    def counts(self, **selection):
        """The positives and negatives of the first window selected."""
        window = self.window(**selection)
        return window["positives"], window["negatives"]

    def version(self, **selection):
        return self.report(**selection)["versions"][0]
