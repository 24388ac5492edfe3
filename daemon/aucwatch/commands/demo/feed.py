"""Feed the simulated traffic to a daemon, as any other source does."""

import threading
from contextlib import suppress

from msgspec import json

from aucwatch.commands.demo import causes, early
from aucwatch.commands.demo.scoring import Event
from aucwatch.commands.demo.traffic import CYCLE, DEGRADED, PAST, SETTINGS, Traffic
from aucwatch.commit.submission import Submission
from aucwatch.commit.watermark import Progress
from aucwatch.config.model import Config
from aucwatch.decode import parse_body
from aucwatch.errors import WritesRefused
from aucwatch.service.daemon import Daemon
from aucwatch.web import serve

_NAME = "the demo"
_WELCOME = f"""
aucwatch is watching five simulated models. Look at:

  Status page   {{url}}/
  Metrics       {{url}}/metrics
  Report        {{url}}/v1/report

What happens, by the second:

  {early.CATCHING_UP.start}  chargebacks  Its labels take {early.WAIT_DAYS} days, and it is retrained every week.
                   Last week's labels come in. Within about a minute, the early
                   warning names version {early.BAD_VERSION}, long before its labels mature.
  {DEGRADED.start}  fraud        Version 1 gets worse, most of all in Brazil, and drift
                   signals fire. It recovers at {DEGRADED.stop}.
  {causes.NO_INCOME.start}  loans        The feature income goes missing until {causes.NO_INCOME.stop}. The AUC falls,
                   and income is named as the likeliest cause.
  {causes.RAISED_CUT_OFF.start}  cards        The cut-off is raised until {causes.RAISED_CUT_OFF.stop}. The AUC falls,
                   and that is put down to the mix of cases.

The last three repeat every {CYCLE // 60} minutes, and the model churn stays well. A few
events are bad on purpose. Nothing is stored; Ctrl-C stops it.
"""


class Feed:
    def __init__(self, daemon: Daemon) -> None:
        now = daemon.now()
        self._daemon, self._traffic = daemon, Traffic(now)
        # Or the oldest waits would end before their labels had been sent.
        daemon.writer.report_progress(_NAME, Progress())
        for day in self._traffic.chargebacks.history():
            self._send(day)
        for ago in reversed(range(PAST)):
            self.send_second(now - ago)
        del daemon.recorder.sources[_NAME]

    def send_second(self, now: float) -> None:
        self._send(self._traffic.next_second(now))

    def _send(self, events: list[Event]) -> None:
        config = self._daemon.config
        body = json.Encoder().encode_lines(events)
        raw = parse_body(body, "", config.mapping, config.settings)
        self._daemon.writer.submit([Submission(f"{_NAME}, line", [raw])]).result()


def run(listen: tuple[str, int]) -> None:
    daemon, stop = Daemon(lambda: Config(listen, settings=SETTINGS, open=True), in_memory=True), threading.Event()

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
