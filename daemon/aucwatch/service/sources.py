"""Run each configured source in a thread."""

import logging
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from aucwatch.config.model import FileSource, KafkaSource
from aucwatch.errors import WritesRefused
from aucwatch.service.writer import Writer

log = logging.getLogger(__name__)

Source = FileSource | KafkaSource

_RESTART_SECONDS = 10.0


def source_name(source: Source) -> str:
    """What its positions are stored under."""
    if isinstance(source, FileSource):
        return f"file:{source.path}"
    return f"kafka:{source.group}:{','.join(sorted(source.topics))}"


@dataclass
class _Running:
    source: Source
    stop: threading.Event = field(default_factory=threading.Event)
    thread: threading.Thread | None = None


class Sources:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._running: list[_Running] = []

    def run(self, sources: Sequence[Source]) -> None:
        """Make these the sources that run. Those that are unchanged go on undisturbed."""
        ending = [running for running in self._running if running.source not in sources]
        for running in ending:
            running.stop.set()
        for running in ending:
            if running.thread:
                running.thread.join()
            self._running.remove(running)
        starting = [source for source in sources if all(running.source != source for running in self._running)]
        for source in starting:
            self._writer.report_backlog(source_name(source), -math.inf)
        for name in {source_name(running.source) for running in ending} - set(map(source_name, sources)):
            self._writer.report_backlog(name, None)
        for source in starting:
            self._running.append(running := _Running(source))
            running.thread = threading.Thread(target=self._keep_running, args=(running,), name=source_name(source))
            running.thread.start()

    def _keep_running(self, running: _Running) -> None:
        """A source starts from its stored positions, so starting it again loses and doubles nothing."""
        while not running.stop.is_set():
            try:
                self._follow(running.source, running.stop)
            except WritesRefused:
                pass
            except Exception:
                log.exception("the source %s failed; it will be started again", source_name(running.source))
            running.stop.wait(_RESTART_SECONDS)

    def _follow(self, source: Source, stop: threading.Event) -> None:
        if isinstance(source, FileSource):
            from aucwatch.sources.files import follow

            follow(source, self._writer, stop)
