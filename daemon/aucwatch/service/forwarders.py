"""Hold time back for the forwarders that send to this daemon, as for any source with a backlog.

A forwarder is known by its run: a random name that it takes anew at each start. The runs that hold time are stored, so
after a restart they hold it until they are heard from again.
"""

import logging
import math
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from aucwatch.commit import Positions
from aucwatch.commit.submission import Submission
from aucwatch.commit.watermark import Progress
from aucwatch.commit.writer import Writer
from aucwatch.config.model import DAY, HOUR, Settings
from aucwatch.errors import WritesRefused

log = logging.getLogger(__name__)

SOURCE = "forwarders"
_BEHIND_SECONDS = 30.0


def longest_silence(settings: Settings) -> float:
    """For how long a forwarder that has vanished holds time back."""
    return min(max(max(model.labels.wait for model in settings.every_policy) / 10, HOUR), DAY)


@dataclass
class _Run:
    name: str
    heard: float
    caught_up: float = -math.inf
    silent: bool = False


class Forwarders:
    """Any thread but the writer's and the event loop's may call."""

    def __init__(self, stored: dict[str, bytes], progress: dict[str, Progress], now: Callable[[], float]) -> None:
        self._progress, self._now = progress, now
        self._runs = {run: _Run(name.decode(), now()) for run, name in stored.items()}
        self._lock = threading.Lock()
        self._publish()

    def counts(self) -> dict[str, float]:
        silent = [run.silent for run in self._runs.copy().values()]
        return {"reporting": len(silent) - sum(silent), "silent": sum(silent)}

    def greet(self, writer: Writer, run: str, name: str, earlier: Collection[str]) -> None:
        """Call before a run's events are applied. It takes the place of the earlier runs on its spool."""
        with self._lock:
            changes: Positions = {(SOURCE, each): None for each in earlier if each in self._runs and each != run}
            if run not in self._runs:
                changes[SOURCE, run] = name.encode()
                log.info("the forwarder %r has connected", name)
            if changes:
                writer.submit([Submission(SOURCE, [], changes)]).result()
                self._runs.setdefault(run, _Run(name, self._now()))
                self._runs = {each: found for each, found in self._runs.items() if changes.get((SOURCE, each), True)}
                self._publish()
            if self._runs[run].silent:
                log.info("the forwarder %r is back", name)
            self._runs[run].heard, self._runs[run].silent = self._now(), False

    def advance(self, run: str, caught_up: float) -> None:
        """Call once every event that the run took before that moment is committed."""
        with self._lock:
            if found := self._runs.get(run):
                found.caught_up = min(caught_up, self._now())
                self._publish()

    def dismiss(self, writer: Writer, run: str) -> None:
        with self._lock:
            if run in self._runs:
                log.info("the forwarder %r has delivered everything and stopped", self._runs[run].name)
                self._drop(writer, run)

    def watch(self, writer: Writer) -> None:
        """Call now and then, to notice those that have gone silent."""
        limit = longest_silence(writer.settings)
        with self._lock, suppress(WritesRefused):
            for run, found in list(self._runs.items()):
                silence = self._now() - found.heard
                if silence >= limit:
                    self._drop(writer, run)
                    log.warning(
                        "the forwarder %r has been silent for %.0f s, and no longer holds back the end of waits; "
                        "labels that it still has may come too late",
                        found.name,
                        silence,
                    )
                elif silence >= _BEHIND_SECONDS and not found.silent:
                    found.silent = True
                    log.warning(
                        "the forwarder %r is silent and may have labels, so no wait ends for up to %.0f s more",
                        found.name,
                        limit - silence,
                    )
            self._publish()

    def _drop(self, writer: Writer, run: str) -> None:
        writer.submit([Submission(SOURCE, [], {(SOURCE, run): None})]).result()
        del self._runs[run]
        self._publish()

    def _publish(self) -> None:
        if self._runs:
            caught_up = min(run.caught_up for run in self._runs.values())
            self._progress[SOURCE] = Progress(caught_up, caught_up, caught_up < self._now() - _BEHIND_SECONDS)
        else:
            self._progress.pop(SOURCE, None)
