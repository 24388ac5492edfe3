"""A daemon in a process of its own, with capped memory and a clock that the caller moves; and the verdict on a run."""

import re
import resource
import signal
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.benchmarks.load import MB, peak_megabytes
from tests.strain.clocked import shared_clock
from tests.support.daemon import START, DaemonProcess

CASE_SECONDS = 900


class StrainedDaemon(DaemonProcess):
    program = (sys.executable, "-m", "tests.strain.clocked")

    def __init__(self, folder, config, cap_megabytes=1000):
        def cap():
            # Unlike RLIMIT_AS, this leaves out mapped libraries and the address space that malloc only reserves.
            resource.setrlimit(resource.RLIMIT_DATA, (int(cap_megabytes * MB),) * 2)

        super().__init__(folder, config, preexec_fn=cap, cwd=Path(__file__).parents[2])
        self.now = START
        (folder / "clock").write_bytes(struct.pack("d", self.now))
        self._clock = shared_clock(folder)

    def advance(self, seconds):
        self.now += seconds
        self._clock[0] = self.now

    def forwarder(self, config=None, cap_megabytes=200):
        """One in front of this daemon, with the same clock."""
        config = {"forward": {"url": self.url}} | (config or {})
        forwarder = StrainedDaemon(self.folder / "forwarder", config, cap_megabytes)
        (forwarder.folder / "clock").unlink()
        (forwarder.folder / "clock").symlink_to(self.folder / "clock")
        return forwarder

    def figure(self, series):
        """The value of one series, spelled as in the scrape. Far quicker than parsing a large scrape."""
        return float(re.search(rb"\naucwatch_%b (\S+)" % re.escape(series.encode()), self.get("/metrics").body)[1])

    def megabytes(self):
        """The heap. The history's mapped pages are left out, since the system can take them back."""
        return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) * 1024 / MB

    def peak_megabytes(self):
        return peak_megabytes(self.process)

    def disk_megabytes(self):
        size = 0
        for file in (self.folder / "aucwatch-data").rglob("*"):
            with suppress(FileNotFoundError):  # It has been evicted.
                size += file.stat().st_size
        return size / MB


@contextmanager
def strained(config=None, cap_megabytes=1000):
    with tempfile.TemporaryDirectory() as folder, StrainedDaemon(Path(folder), config, cap_megabytes) as daemon:
        try:
            yield daemon
        except Exception:
            with suppress(subprocess.TimeoutExpired):
                daemon.process.wait(3)  # One that has failed says why as it ends.
            print(daemon.log[-4000:], file=sys.stderr)
            raise
        assert "Traceback" not in daemon.log, daemon.log[-2000:]


def timed(work, *arguments):
    began = time.perf_counter()
    return work(*arguments), time.perf_counter() - began


def stop_after(seconds):
    """End the run as a failure, with its processes stopped, when the time is up or it is told to stop."""
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"broken: not done within {seconds:,} s"))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    signal.alarm(seconds)


class Bounds:
    """Prints each figure beside its bound, and carries on, so that one run shows all that is broken."""

    def __init__(self):
        self.broken = []

    def hold(self, name, figure, most, unit):
        print(f"{'ok    ' if figure <= most else 'BROKEN'} {name}: {figure:,.2f} {unit} (at most {most:,})", flush=True)
        if figure > most:
            self.broken.append(name)

    def reach(self, name, count, least):
        print(f"{'ok    ' if count >= least else 'BROKEN'} {name}: {count:,} (at least {least:,})", flush=True)
        if count < least:
            self.broken.append(name)

    def exit(self):
        sys.exit(f"broken: {'; '.join(self.broken)}" if self.broken else 0)


def run_cases(*cases):
    """Run the cases that the command line names, or all."""
    by_name, bounds = {case.__name__: case for case in cases}, Bounds()
    for name in sys.argv[1:] or by_name:
        print(f"# {name}", flush=True)
        stop_after(CASE_SECONDS)
        by_name[name](bounds)
    bounds.exit()
