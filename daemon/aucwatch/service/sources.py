"""Run each configured source in a thread."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from prometheus_client.core import Metric

from aucwatch.commit.watermark import Progress
from aucwatch.commit.writer import Writer
from aucwatch.config import model
from aucwatch.config.model import MINUTE, FileSource, KafkaSource, ObjectSource, SqlSource
from aucwatch.errors import WritesRefused
from aucwatch.export.exposition import by_label, family
from aucwatch.service import forwarders
from aucwatch.sources.kafka.groups import Group, groups_of
from aucwatch.sources.kafka.status import Status
from aucwatch.sources.polling import poll, progress_of

log = logging.getLogger(__name__)

Source = FileSource | ObjectSource | SqlSource | Group

_RESTART_SECONDS = 10.0


def source_name(source: Source | KafkaSource) -> str:
    """What its progress is reported under, and its positions stored."""
    return f"kafka:{source.group}" if isinstance(source, KafkaSource | Group) else source.name


@dataclass
class _Running:
    source: Source
    follow: Callable[[threading.Event], None]
    stop: threading.Event = field(default_factory=threading.Event)
    thread: threading.Thread | None = None


class Sources:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._running: list[_Running] = []
        self.kafka: dict[str, Status] = {}
        """By group."""

    def run(self, configured: Sequence[model.Source]) -> None:
        """Make these the sources that run. Those that are unchanged go on undisturbed."""
        sources: list[Source] = [*(s for s in configured if not isinstance(s, KafkaSource)), *groups_of(configured)]
        self.stop(but=sources)
        starting = [source for source in sources if all(running.source != source for running in self._running)]
        progress = self._writer.recorder.sources
        progress.update(dict.fromkeys(map(source_name, starting), Progress()))
        for name in progress.keys() - {forwarders.SOURCE, *map(source_name, sources)}:
            del progress[name]
        for source in starting:
            self._running.append(running := _Running(source, self._prepare(source)))
            running.thread = threading.Thread(target=self._keep_running, args=(running,), name=source_name(source))
            running.thread.start()
        groups = {source.group for source in sources if isinstance(source, Group)}
        self.kafka = {group: status for group, status in self.kafka.items() if group in groups}

    def stop(self, but: Sequence[Source] = ()) -> None:
        """What a stopped source has left unread goes on holding time back."""
        ending = [running for running in self._running if running.source not in but]
        for running in ending:
            running.stop.set()
        for running in ending:
            if running.thread:
                running.thread.join()
            self._running.remove(running)

    def metrics(self) -> Iterator[Metric]:
        up = {name: not progress.failing for name, progress in self._writer.recorder.sources.copy().items()}
        up |= {name: up[name] and each.up for group, each in self.kafka.items() if (name := f"kafka:{group}") in up}
        yield family("source_up", "0 while a source cannot be read, else 1.", by_label("source", up))

    def _keep_running(self, running: _Running) -> None:
        """A source starts from its stored positions, so starting it again loses and doubles nothing."""
        name, logged_at = source_name(running.source), -math.inf
        while not running.stop.is_set():
            try:
                running.follow(running.stop)
            except WritesRefused:
                pass
            except Exception:
                self._writer.report_progress(name, progress_of(name, self._writer)._replace(behind=True, failing=True))
                if time.monotonic() >= logged_at + MINUTE:
                    log.exception("the source %s failed; it will be started again", name)
                    logged_at = time.monotonic()
            running.stop.wait(_RESTART_SECONDS)

    def _prepare(self, source: Source) -> Callable[[threading.Event], None]:
        if isinstance(source, FileSource):
            from aucwatch.sources.files.follower import follow

            return lambda stop: follow(source, self._writer, stop)

        if isinstance(source, ObjectSource):
            from aucwatch.sources.objects.reader import ObjectReader

            return partial(poll, source.name, partial(ObjectReader, source, {}), self._writer)

        if isinstance(source, SqlSource):
            from aucwatch.sources.sql.reader import SqlReader

            return partial(poll, source.name, partial(SqlReader, source), self._writer)

        from aucwatch.sources.kafka.member import Member

        member = Member(source, source_name(source), self._writer)
        self.kafka = self.kafka | {source.group: member.status}
        return member.run
