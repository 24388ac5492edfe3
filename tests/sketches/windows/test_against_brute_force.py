"""Random histories of a stream, in which every window is held to its definition at every step."""

import math

import msgspec
import numpy as np
import pytest

from aucsketch.pairs import Pairs
from aucsketch.windows import CountWindow, PairLog, TimeWindow, block, by_count, by_time, held_pairs, log, ranking
from tests.sketches.core.oracle import assert_holds

pytest_plugins = ["tests.sketches.core.either_core"]

SMALL_BLOCK = 8


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for module in (block, by_time, log):
        monkeypatch.setattr(module, "BLOCK", SMALL_BLOCK)
    monkeypatch.setattr(by_count, "SPARE", 0)
    monkeypatch.setattr(ranking, "SMALL", SMALL_BLOCK)


TIMES = {
    "in order": lambda rng, clock, count: np.linspace(clock - 1, clock, count),
    "one a batch": lambda rng, clock, count: np.full(count, clock),
    "all equal": lambda rng, clock, count: np.full(count, 20.0),
    "shuffled": lambda rng, clock, count: clock + rng.integers(-40, 12, count),
    "some unknown": lambda rng, clock, count: np.where(rng.random(count) < 0.5, np.nan, rng.normal(clock, 5, count)),
}


class Stream:
    """A log and its windows, beside every pair ever released. A pair's key is its number."""

    def __init__(self, specs, ranked):
        self.specs, self.ranked = specs, ranked
        self.all = Pairs.concat([])
        self.stop, self.now = 0, -math.inf
        self.stored, self.stored_upto = [], 0
        self.open(PairLog())

    def open(self, pair_log):
        self.log = pair_log
        self.windows = [
            TimeWindow(pair_log, *spec, self.ranked)
            if isinstance(spec, tuple)
            else CountWindow(pair_log, spec, self.ranked)
            for spec in self.specs
        ]

    def append(self, pairs):
        self.all = Pairs.concat([self.all, pairs])
        self.log.append(pairs)

    def expected(self, spec):
        """The numbers held, the numbers awaited, and whether any are missing."""
        if not isinstance(spec, tuple):
            return list(range(self.stop))[-(spec or self.stop) :], [], False
        (seconds, room), time = spec, self.all.time[: self.stop].tolist()
        span = sorted((at, number) for number, at in enumerate(time) if self.now - seconds < at <= self.now)
        awaited = [number for number, at in enumerate(time) if at > self.now]
        return sorted(number for _, number in span[-room:]), awaited, len(span) > room

    def advance(self, stop, now):
        before = [(self.expected(spec)[0], w.revision) for spec, w in zip(self.specs, self.windows, strict=True)]
        self.stop, self.now = max(stop, self.stop), max(now, self.now)
        for spec, window, (held, revision) in zip(self.specs, self.windows, before, strict=True):
            window.advance(stop, now)
            assert (window.revision != revision) == (self.expected(spec)[0] != held)

    def check(self):
        wanted = set()
        for spec, window in zip(self.specs, self.windows, strict=True):
            held, awaited, truncated = self.expected(spec)
            pairs = self.all[np.array(held, int)]
            assert (numbers(window.pairs()), len(window), window.stop) == (held, len(held), self.stop)
            assert window.truncated == truncated
            assert_holds(window, pairs.label, pairs.score)
            known = [at for at in pairs.prediction_time.tolist() if not math.isnan(at)]
            assert window.newest_prediction() == max(known, default=None)
            wanted.update(held, awaited)
        assert numbers(held_pairs(self.log, self.windows)) == sorted(wanted)
        return wanted

    def trim(self):
        self.log.trim(self.windows)
        wanted = self.check()
        kept = {first // SMALL_BLOCK for first, _ in self.log.pieces(0)}
        needed = {number // SMALL_BLOCK for number in wanted}
        assert needed <= kept <= needed | {number // SMALL_BLOCK for number in range(self.stop, self.log.end)}

    def save(self):
        self.stored += self.log.pieces(self.stored_upto)
        self.stored_upto = self.log.end
        for start, stop in self.log.take_dropped():
            self.stored = [(first, pairs) for first, pairs in self.stored if not start <= first < stop]
        assert numbers(Pairs.concat([pairs for _, pairs in self.stored])) == [
            first + row for first, pairs in self.log.pieces(0) for row in range(len(pairs))
        ]

    def restart(self):
        self.save()
        cursors = msgspec.json.decode(msgspec.json.encode([window.cursor() for window in self.windows]))
        self.open(PairLog.restore(self.stored, self.log.end))
        for window, cursor in zip(self.windows, cursors, strict=True):
            window.resume(cursor)


def numbers(pairs):
    return pairs.key.tolist() if len(pairs) else []


def live_through(stream, times, rng):
    clock = 0.0
    for step in range(70):
        clock += rng.choice([0, 1, 3, 45], p=[0.3, 0.4, 0.27, 0.03])
        count = rng.choice([0, 1, 3, 9, 30])
        time = TIMES[times](rng, clock, count)
        predicted = time - rng.integers(50, size=count) if rng.random() < 0.3 else None
        key = np.arange(stream.log.end, stream.log.end + count, dtype=np.uint64)
        stream.append(Pairs(np.round(rng.normal(size=count), 1), rng.random(count) < 0.4, time, predicted, None, key))
        lag, clock_error = rng.choice([0, 0, 0, 5, 20]), rng.choice([0, 0, 0, 4])
        stream.advance(int(max(stream.log.end - lag, 0)), -math.inf if step < 3 else float(clock - clock_error))
        for action, chance in [(stream.trim, 0.7), (stream.save, 0.5), (stream.restart, 0.1), (stream.check, 1)]:
            if rng.random() < chance:
                action()
    stream.advance(stream.log.end, clock + 1000)
    stream.trim()


@pytest.mark.parametrize("times", TIMES)
@pytest.mark.parametrize("specs", [[(30, 1000)], [(30, 25)], [(4, 1), 1], [5, 40, (10, 12), (25, 60)]], ids=str)
def test_ranked_windows(either_core, specs, times):
    live_through(Stream(specs, ranked=True), times, np.random.default_rng(len(times)))


@pytest.mark.parametrize("times", TIMES)
@pytest.mark.parametrize(("specs", "ranked"), [([20, (30, 25)], False), ([None], False), ([None], True)], ids=str)
def test_unranked_and_endless_windows(specs, ranked, times):
    live_through(Stream(specs, ranked), times, np.random.default_rng(7))
