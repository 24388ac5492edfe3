"""`kill -9` a daemon and its forwarder at random moments: nothing acknowledged is lost or doubled. Needs Linux.

Reloads, backfills and evictions go on meanwhile.

python -m tests.strain.kills [KILLS [SEED]]
"""

import http.client
import random
import select
import struct
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path

import yaml

from tests.strain.clocked import shared_clock
from tests.strain.rig import Bounds, stop_after
from tests.strain.traffic import CONFIG, ROUTES, STEP, WAIT, Traffic, changed_mind
from tests.strain.victim import WORK, Victim
from tests.support.daemon import START, Served
from tests.support.outside import free_port

KILLS_OF_A_STATE, KILLS_BETWEEN_COMPARISONS = 100, 25
STARTS_OF_A_PARENT = 40
PATIENCE = 60


class Run:
    """One state, from an empty folder on. One thread sends while another kills."""

    def __init__(self, folder, resources, seed, tally):
        self.tally, self.traffic, self.rng = tally, Traffic(seed), random.Random(seed)
        self.now, self.won, self.in_doubt, self.ended = START, [], [], threading.Event()
        (folder / "clock").write_bytes(struct.pack("d", START))
        self.clock, self.served, self.victims = shared_clock(folder), {}, {}
        for role in ROUTES:
            served = self.served[role] = Served(folder / role, CONFIG if role == "daemon" else {})
            served.url = f"http://{(address := f'127.0.0.1:{free_port()}')}"
            flags = ["--forward", self.served["daemon"].url] if role == "forwarder" else []
            arguments = ["run", "--listen", address, "-c", served.config_file, *flags]
            self.victims[role] = resources.enter_context(closing(Victim(role, served.folder, arguments)))
            self.victims[role].start()
        self.threads = resources.enter_context(ThreadPoolExecutor(10))
        resources.callback(self.ended.set)
        self.starts, self.keys = Counter(), count()
        self.config = CONFIG

    def until(self, check, what):
        deadline = time.monotonic() + PATIENCE
        while True:
            with suppress(OSError, http.client.HTTPException):
                if check():
                    return
            assert not self.ended.wait(0.02) and time.monotonic() < deadline, f"waited in vain for {what}"

    def deliver(self, route, body):
        headers = {"Idempotency-Key": str(next(self.keys))}

        def acknowledged():
            reply = self.served[route].post(body, headers=headers)
            assert reply.status in (200, 503), reply.text
            return reply.status == 200

        self.until(acknowledged, f"the {route} to take a request")
        self.tally["requests"] += 1

    def gamble(self, route, body, score):
        try:
            if self.served[route].post(body).status == 200:
                self.won.append(score)
        except (OSError, http.client.HTTPException) as error:
            if not isinstance(getattr(error, "reason", None), ConnectionRefusedError):
                self.in_doubt.append(score)

    def reload(self, config):
        """A start may read the file at any moment, so it is replaced whole."""
        daemon = self.served["daemon"]
        (draft := daemon.folder / "draft").write_text(yaml.safe_dump(config))
        draft.replace(daemon.config_file)
        self.until(lambda: daemon.request("POST", "/-/reload").status == 200, "a reload")
        self.tally["reloads"] += config != self.config
        self.config = config

    def drain(self):
        empty = b"\naucwatch_forward_backlog_events 0.0\n"
        self.until(lambda: empty in self.served["forwarder"].get("/metrics").body, "an empty spool")

    def await_recomputes(self):
        daemon = self.served["daemon"]
        self.until(lambda: daemon.report("segment=&window=300").get("recomputing") == [], "the recomputes")

    def send(self, rounds):
        """A daemon gives up on a forwarder after an hour, so the clock never gets that far ahead of the spool."""
        for _ in rounds:
            for _ in range(3):
                self.now = self.clock[0] = self.now + STEP
                sent = [self.threads.submit(self.deliver, *each) for each in self.traffic.step(self.now)]
                sent.append(self.threads.submit(self.gamble, self.rng.choice(ROUTES), *self.traffic.gamble()))
                for each in sent:
                    each.result()
                time.sleep(0.04)
            self.drain()
            if self.rng.random() < 0.3:
                self.reload(changed_mind() if self.config == CONFIG else CONFIG)

    def kill(self, rng, sending):
        """Most kills are aimed at a kind of work. Where one fell is read afterwards."""
        victim = self.victims[role := rng.choice(["daemon", "daemon", "forwarder"])]
        work = rng.choice([*WORK[role], None])
        if work == "recovery":
            # That takes a start, so the kill before it comes at any moment.
            self.bury(victim)
            victim.aim(work, rng.uniform(0.01, 1.2))
            self.restart(victim)
        else:
            self.until(lambda: self.served[role].get("/-/ready").status == 200 or sending.done(), f"the {role}")
            time.sleep(rng.uniform(0, 0.15))
            if work:
                victim.aim(work, rng.uniform(0.01, 1.2))
        select.select([victim], [], [], 1 if work else 0)
        self.bury(victim)
        self.restart(victim)

    def bury(self, victim):
        self.tally.update(["kills", *((victim.role, work) for work in victim.kill() or ["other moments"])])

    def restart(self, victim):
        self.starts[victim] += 1
        victim.start(new_parent=self.starts[victim] % STARTS_OF_A_PARENT == 0)

    def strain(self, kills):
        enough, rng = threading.Event(), random.Random(self.rng.random())
        sending = self.threads.submit(self.send, iter(enough.is_set, True))
        try:
            while self.tally["kills"] < kills and not sending.done():
                self.kill(rng, sending)
        finally:
            enough.set()
        sending.result()

    def compare(self, later):
        """Waits are held for a while after a start, so the clock must move on."""
        daemon = self.served["daemon"]
        self.until(lambda: all(each.get("/-/ready").status == 200 for each in self.served.values()), "both to start")
        self.drain()
        self.reload(CONFIG)
        self.clock[0] = now = self.now + later
        pending = self.traffic.pending(now)
        with suppress(AssertionError):  # The comparison says more.
            self.until(lambda: self.pending() <= pending, "waits to end")
        self.await_recomputes()
        self.tally["comparisons"] += 1
        return self.traffic.compare(daemon, now, self.won, self.in_doubt)

    def pending(self):
        return self.served["daemon"].report("segment=&window=300")["pending_predictions"]


def one_state(kills, seed, tally):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as resources:
        run = Run(Path(folder), resources, seed, tally)
        try:
            # The sample that features get their bins from is in memory only, so each kill would start it anew.
            run.send(range(5))
            while tally["kills"] < kills:
                run.strain(min(kills, tally["kills"] + KILLS_BETWEEN_COMPARISONS))
                run.compare(later=100)
            tally["unanswered but taken"] += run.compare(later=WAIT + STEP)
        finally:
            for log in Path(folder).glob("*/daemon.log"):
                _, found, rest = log.read_text().partition("Traceback")
                assert not found, f"the {log.parent.name} logged: {found}{rest[:12_000]}"
        report = run.served["daemon"].report()
        tally.update(
            {"unanswered": len(run.in_doubt), "events": report["accepted"], "corrections": report["corrected"]}
        )
        for model in "fraud", "ads", "past":
            tally["evicted", model] += int(run.served["daemon"].metric("evicted_predictions_total", model=model))
        for row in report["model_signals"]:
            tally.update(("armed", name) for name in row["firing"])


def main(kills=1000, seed=0):
    stop_after(300 + 5 * kills)
    tally, began = Counter(), time.monotonic()
    while tally["kills"] < kills:
        one_state(min(kills, tally["kills"] + KILLS_OF_A_STATE), seed + tally["kills"], tally)
        print(f"{tally['kills']:5} kills, {tally['events']:9,} events, {time.monotonic() - began:4.0f} s", flush=True)
    print(", ".join(f"{number:,} {name}" for name, number in tally.items() if isinstance(name, str)))
    bounds = Bounds()
    for role, kinds in WORK.items():
        for work in [*kinds, "other moments"]:
            bounds.reach(f"kills of the {role} during {work}", tally[role, work], kills // 100)
    for model in "fraud", "ads", "past":
        bounds.reach(f"predictions of `{model}` that were evicted", tally["evicted", model], kills // 100)
    for name in "sequential", "early", "features":
        bounds.reach(f"detectors of `{name}` that were armed", tally["armed", name], kills // 100)
    bounds.exit()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
