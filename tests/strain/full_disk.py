"""A daemon's state, and a forwarder's spool, on a small file system that fills up. Mounting it takes root, on Linux.

python -m tests.strain.full_disk [CASE...]
"""

import os
import random
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.strain.rig import run_cases, strained, timed
from tests.strain.traffic import CONFIG, STEP, WAIT, Traffic
from tests.support.daemon import START
from tests.support.outside import eventually

MIB = 2**20
DISK_BYTES = 64 * MIB
REFUSED = 'refused_requests_total{reason="writes_refused"}'
READS = ("/-/healthy", "/-/ready", "/metrics", "/v1/report", "/v1/cohorts", "/v1/sketch", "/", "/-/page/overview")


@contextmanager
def small_disk():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "tmpfs", folder], check=True)
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", folder], check=True)


def fill(disk, leave):
    """Another program takes all but a little, so that the last writes that fit are aucwatch's own."""
    with (disk / "filler").open("ab", buffering=0) as file:
        with suppress(OSError):
            while file.write(bytes(MIB)):
                pass
        file.truncate(max(0, os.fstat(file.fileno()).st_size - leave))


class Sender:
    """Sends in order, and comes back to the request that was refused."""

    def __init__(self, daemon, target):
        self.daemon, self.target, self.traffic = daemon, target, Traffic(0)
        self.owed, self.keys, self.acknowledged = [], 0, 0

    def retry(self):
        """Returns the refusal, if there is one."""
        while self.owed:
            reply = self.target.post(self.owed[0], headers={"Idempotency-Key": str(self.keys)})
            if reply.status != 200:
                return reply
            assert reply.json["accepted"] == self.owed.pop(0).count(b"\n"), reply.text
            self.keys, self.acknowledged = self.keys + 1, self.acknowledged + reply.json["accepted"]
        return None

    def send(self, steps):
        for _ in range(steps):
            self.daemon.advance(STEP - (self.daemon.now - START) % STEP)
            self.owed += [body for _, body in self.traffic.step(self.daemon.now)]
            if refusal := self.retry():
                return refusal
            self.delivered()
        return None

    def delivered(self):
        if self.target is not self.daemon:
            eventually(lambda: self.daemon.report("segment=&window=300")["accepted"] >= self.acknowledged, 30)

    def compare(self, later):
        self.delivered()
        self.daemon.advance(later)
        pending = self.traffic.pending(self.daemon.now)
        with suppress(AssertionError):  # The comparison says more.
            eventually(lambda: self.daemon.report()["pending_predictions"] <= pending, 20)
        self.traffic.compare(self.daemon, self.daemon.now)


def refuses(bounds, sender, said):
    """Send until the disk is full, and see that this is said everywhere and that reads go on."""
    target, refusal = sender.target, sender.send(200)
    assert refusal, "no write was refused"
    assert (refusal.status, refusal.headers["Retry-After"]) == (503, "5"), refusal.text
    assert any(words in refusal.json["error"] for words in said), refusal.text
    print(f"refused after {sender.acknowledged:,} events: {refusal.json['error']}")
    # Larger than any gap that the refused one has left.
    large = b"".join(b'{"id":"%032x","score":0.5}\n' % random.getrandbits(128) for _ in range(200_000))
    sender.delivered()
    before = target.figure(REFUSED)
    reply, seconds = timed(target.post, large)
    assert reply.status == 503, reply.text
    bounds.hold("refusing a large body", seconds, 5, "s")
    assert target.figure(REFUSED) == before + 1 > 1
    assert target.figure("accepting_writes") == 0
    for path in READS if target is sender.daemon else READS[:3]:
        assert target.get(path).status == 200, path
    if target is sender.daemon:
        assert "refusing writes" in target.log
        assert target.report()["accepted"] == sender.acknowledged


def recovers(sender, disk):
    (disk / "filler").unlink()
    assert not sender.retry()
    assert sender.target.figure("accepting_writes") == 1
    sender.compare(later=100)


def fills_up(bounds, sender, disk, said, leave):
    """Once for each way out."""
    target = sender.target
    assert not sender.send(WAIT // STEP + 2)
    for end, room_first in (None, True), (target.kill, True), (target.stop, True), (target.kill, False):
        print(f"- {end.__name__}, and a start {'with' if room_first else 'without'} room" if end else "- no restart")
        fill(disk, leave)
        refuses(bounds, sender, said)
        if end:
            end()
            assert "Traceback" not in target.log, target.log
            (disk / "filler").write_bytes(b"") if room_first else fill(disk, 0)
            target.start()
            assert sender.daemon.report()["accepted"] == sender.acknowledged
        recovers(sender, disk)
    target.kill()
    assert "Traceback" not in target.log, target.log
    target.start()
    sender.compare(later=WAIT + STEP)
    print(f"ok     all {sender.acknowledged:,} events are there once")


def _state(bounds, reserve, said):
    with small_disk() as disk:
        config = CONFIG | {"state_dir": str(disk / "state"), "limits": CONFIG["limits"] | {"free_disk_bytes": reserve}}
        with strained(config) as daemon:
            fills_up(bounds, Sender(daemon, daemon), disk, said, reserve + 200_000)


def reserve(bounds):
    """The daemon stops short of the end, at `limits.free_disk_bytes`."""
    _state(bounds, 8 * MIB, ["limits.free_disk_bytes"])


def no_reserve(bounds):
    """Writes fail in the middle."""
    _state(bounds, 0, ["disk is full", "No space left"])


def spool(bounds):
    with (
        small_disk() as disk,
        strained(CONFIG) as daemon,
        daemon.forwarder({"state_dir": f"{disk}/spool"}) as forwarder,
    ):
        fills_up(bounds, Sender(daemon, forwarder), disk, ["disk is full", "No space left"], 0)


def backlog(_):
    """The spool itself fills the disk while the daemon hangs."""
    body = b'{"score":0.5,"label":1,"note":"%b"}\n' % (b"x" * 1000) * 10
    with (
        small_disk() as disk,
        strained(CONFIG) as daemon,
        daemon.forwarder({"state_dir": f"{disk}/spool"}) as forwarder,
    ):
        events = 0
        for restart in False, True:
            daemon.process.send_signal(signal.SIGSTOP)
            while forwarder.post(body).status == 200:
                events += 10
            if restart:
                forwarder.kill()
                fill(disk, 0)
                forwarder.start()
            daemon.process.send_signal(signal.SIGCONT)
            eventually(lambda: not forwarder.figure("forward_backlog_events"), 60)
            assert daemon.report()["accepted"] == events
            eventually(lambda: forwarder.post(body).status == 200)
            events += 10
        eventually(lambda: daemon.report()["accepted"] == events)
        print(f"ok     all {events:,} events are there once")


if __name__ == "__main__":
    run_cases(reserve, no_reserve, spool, backlog)
