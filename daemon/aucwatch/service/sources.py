"""Run each configured source in a thread."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from aucwatch.config.model import FileSource, KafkaSource, SqlSource
from aucwatch.errors import WritesRefused
from aucwatch.sources.kafka.groups import Group, groups_of
from aucwatch.sources.kafka.status import Status
from aucwatch.writer.thread import Writer
from aucwatch.writer.watermark import Progress

log = logging.getLogger(__name__)

Source = FileSource | Group

_RESTART_SECONDS = 10.0


def source_name(source: Source | KafkaSource | SqlSource) -> str:
    """What its progress is reported under, and a file source's positions stored."""
    return source.name if isinstance(source, FileSource | SqlSource) else f"kafka:{source.group}"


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

    def run(self, configured: Sequence[FileSource | KafkaSource | SqlSource]) -> None:
        """Make these the sources that run. Those that are unchanged go on undisturbed."""
        sources: list[Source] = [
            *(each for each in configured if isinstance(each, FileSource)),
            *groups_of([each for each in configured if isinstance(each, KafkaSource)]),
        ]
        self.stop(but=sources)
        starting = [source for source in sources if all(running.source != source for running in self._running)]
        progress = self._writer.recorder.sources
        progress.update(dict.fromkeys(map(source_name, starting), Progress()))
        for name in progress.keys() - set(map(source_name, sources)):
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

    def _keep_running(self, running: _Running) -> None:
        """A source starts from its stored positions, so starting it again loses and doubles nothing."""
        while not running.stop.is_set():
            try:
                running.follow(running.stop)
            except WritesRefused:
                pass
            except Exception:
                log.exception("the source %s failed; it will be started again", source_name(running.source))
            running.stop.wait(_RESTART_SECONDS)

    def _prepare(self, source: Source) -> Callable[[threading.Event], None]:
        if isinstance(source, FileSource):
            from aucwatch.sources.files.follower import follow

            return lambda stop: follow(source, self._writer, stop)

        from aucwatch.sources.kafka.member import Member

        member = Member(source, source_name(source), self._writer)
        self.kafka = self.kafka | {source.group: member.status}
        return member.run
