"""Feed the simulated traffic to a daemon, as any other source does."""

import threading
from contextlib import suppress

from msgspec import json

from aucwatch.config.model import Config
from aucwatch.decode import parse_body
from aucwatch.demo.traffic import CYCLE, DEGRADED, PAST, SETTINGS, Traffic
from aucwatch.errors import WritesRefused
from aucwatch.service.daemon import Daemon
from aucwatch.web import serve
from aucwatch.writer.submission import Submission
from aucwatch.writer.watermark import Progress

_NAME = "the demo"
_WELCOME = f"""
aucwatch is watching two simulated models. Look at:

  Status page   {{url}}/
  Metrics       {{url}}/metrics
  Report        {{url}}/v1/report

It learns its references in the first {DEGRADED.start} seconds. Then version 1 of
the model fraud gets worse, most of all in Brazil, and drift signals fire. At
{DEGRADED.stop} seconds it recovers, and they clear. This repeats every {CYCLE // 60} minutes. A few events
are bad on purpose. Nothing is stored; Ctrl-C stops it.
"""


class Feed:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._traffic = daemon, Traffic()
        now = daemon.now()
        # Or the oldest waits would end before their labels had been sent.
        daemon.writer.report_progress(_NAME, Progress())
        for ago in reversed(range(PAST)):
            self.send_second(now - ago)
        del daemon.recorder.sources[_NAME]

    def send_second(self, now: float) -> None:
        config = self._daemon.config
        body = json.Encoder().encode_lines(self._traffic.next_second(now))
        raw = parse_body(body, "", config.mapping, config.settings)
        self._daemon.writer.submit([Submission(f"{_NAME}, line", [raw])]).result()


def run(listen: tuple[str, int]) -> None:
    daemon, stop = Daemon(lambda: Config(listen, settings=SETTINGS), in_memory=True), threading.Event()

    def keep_feeding(url: str) -> None:
        with suppress(WritesRefused):  # The daemon is stopping.
            feed = Feed(daemon)
            print(_WELCOME.format(url=url), flush=True)
            while not stop.wait(1):
                feed.send_second(daemon.now())

    try:
        serve.run(daemon, lambda url: threading.Thread(target=keep_feeding, args=(url,), name="demo").start())
    finally:
        stop.set()
