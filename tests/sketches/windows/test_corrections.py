"""Random histories with corrections, in which every window is held to a plain list of the right pairs."""

import itertools
import math
from typing import NamedTuple

import msgspec
import numpy as np
import pytest

from aucsketch.pairs import Pairs
from aucsketch.windows import (
    Correction,
    CountWindow,
    PairLog,
    TimeWindow,
    block,
    by_count,
    by_time,
    correct,
    held_pairs,
    log,
    ranking,
)
from tests.sketches.core.oracle import assert_holds
from tests.sketches.windows.test_against_brute_force import TIMES

RELABEL, REMOVE, INSERT = Correction


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for module in (block, by_time, log):
        monkeypatch.setattr(module, "BLOCK", 8)
    monkeypatch.setattr(by_count, "SPARE", 4)
    monkeypatch.setattr(ranking, "SMALL", 8)


class Pair(NamedTuple):
    score: float | tuple
    label: int
    time: float
    predicted: float
    weight: float
    key: int


def columns(pairs, multiclass=False, keys=True):
    score, label, time, predicted, weight, key = zip(*pairs, strict=True)
    label = np.array(label, np.uint16 if multiclass else bool)
    key = np.array(key, np.uint64) if keys else None
    return Pairs(
        np.array(score), label, np.array(time, float), np.array(predicted, float), np.array(weight, float), key
    )


class Stream:
    """A log, its windows and its store, beside every pair as it should be."""

    def __init__(self, specs, kind, times, seed):
        self.specs, self.kind, self.times = specs, kind, TIMES[times]
        self.rng, self.keys = np.random.default_rng(seed), itertools.count(1)
        self.right, self.now = [], 0.0
        self.stored, self.stored_upto = {}, 0
        self.open(PairLog())

    def open(self, pair_log):
        self.log, ranked = pair_log, self.kind == "binary"
        self.windows = [
            TimeWindow(pair_log, *spec, ranked) if isinstance(spec, tuple) else CountWindow(pair_log, spec, ranked)
            for spec in self.specs
        ]

    def label(self):
        return int(self.rng.integers(3 if self.kind == "multiclass" else 2))

    def fresh(self, time):
        score = self.rng.integers(4, size=3) / 4
        score = tuple(score) if self.kind == "multiclass" else score[0]
        return Pair(score, self.label(), time, time - self.rng.integers(2), self.rng.integers(1, 4), next(self.keys))

    def columns(self, pairs):
        return columns(pairs, self.kind == "multiclass")

    def release(self):
        self.now += self.rng.choice([0, 1, 3, 45], p=[0.3, 0.4, 0.28, 0.02])
        pairs = [self.fresh(time) for time in self.times(self.rng, self.now, self.rng.choice([0, 1, 3, 9, 20]))]
        self.right += pairs
        if pairs:
            self.log.append(self.columns(pairs))
        for window in self.windows:
            window.advance(self.log.end, self.now)
        assert [key for _, piece in self.log.pieces(self.log.end - len(pairs)) for key in piece.key] == keys(pairs)

    def correct(self):
        batch, recent, inserted = [], [], set()
        for _ in range(self.rng.choice([1, 2, 12])):
            kind = self.rng.choice(Correction) if self.right else INSERT
            if kind == INSERT:
                old = new = self.fresh(self.times(self.rng, self.now - self.rng.integers(12), 1)[0])
                self.right.append(new)
                inserted.add(new.key)
            else:
                again = [at for at, pair in enumerate(self.right) if pair.key in recent]
                at = self.rng.choice(again if again and self.rng.random() < 0.3 else range(len(self.right))[-70:])
                old = self.right[at]
                new = self.right[at] = old._replace(label=self.label(), weight=self.rng.integers(1, 4))
                if kind == REMOVE:
                    del self.right[at]
            recent.append(new.key)
            batch.append((kind, old, new))
        late = [pair for pair in self.right if pair.key in inserted]
        self.right = [pair for pair in self.right if pair.key not in inserted]
        for pair in late:
            earlier = [at + 1 for at, other in enumerate(self.right) if other.time <= pair.time]
            self.right.insert(len(self.right) if math.isnan(pair.time) else max(earlier, default=0), pair)
        kinds, old, new = zip(*batch, strict=True)
        known = self.logged() | inserted
        before = [(contents(window), window.revision) for window in self.windows]
        found = correct(self.log, self.windows, np.array(kinds), self.columns(old), self.columns(new))
        assert found.tolist() == [pair.key in known for pair in old]
        for window, (held, revision) in zip(self.windows, before, strict=True):
            assert contents(window) == held or window.revision != revision

    def logged(self):
        return {key for _, piece in self.log.pieces(0) for key in piece.key.tolist()}

    def check(self):
        for spec, window in zip(self.specs, self.windows, strict=True):
            held = contents(window)
            if isinstance(spec, tuple):
                seconds, room = spec
                span = sorted((p for p in self.right if self.now - seconds < p.time <= self.now), key=lambda p: p.time)
                expected = span[-room:]
                assert window.truncated or len(span) <= room
                if len(held) < len(expected):
                    # It is short only by the oldest pairs, after one at least as new has been cut.
                    assert window.truncated
                    assert expected[-len(held) - 1].time <= window.cursor()[2]
                    expected = expected[len(expected) - len(held) :]
                assert sorted(held) == sorted(map(summary, expected))
            else:
                expected = self.right[-(spec or len(self.right)) :]
                if len(held) < len(expected):
                    assert expected[-len(held) - 1].key not in self.logged()
                    expected = expected[len(expected) - len(held) :]
                assert held == list(map(summary, expected))
            assert len(window) == len(expected)
            if self.kind == "binary" and expected:
                assert_holds(window, columns(expected).label, columns(expected).score)
            known = [pair.predicted for pair in expected if not math.isnan(pair.predicted)]
            assert window.newest_prediction() == max(known, default=None)

    def trim(self):
        self.log.trim(self.windows)

    def save(self):
        ranges, pieces = self.log.take_changes(self.stored_upto)
        self.stored = {at: piece for at, piece in self.stored.items() if not any(a <= at < b for a, b in ranges)}
        assert not self.stored.keys() & dict(pieces).keys()
        self.stored |= dict(pieces)
        self.stored_upto = self.log.end

    def restart(self):
        self.save()
        before = [contents(window) for window in self.windows]
        cursors = msgspec.json.decode(msgspec.json.encode([window.cursor() for window in self.windows]))
        self.open(PairLog.restore(sorted(self.stored.items()), self.log.end))
        for window, cursor in zip(self.windows, cursors, strict=True):
            window.resume(cursor)
        assert [contents(window) for window in self.windows] == before


def keys(pairs):
    return [pair.key for pair in pairs]


def summary(pair):
    return pair.key, pair.label, pair.weight


def contents(window):
    pairs = window.pairs()
    return list(zip(pairs.key.tolist(), pairs.label.tolist(), pairs.weight.tolist(), strict=True)) if pairs else []


def live_through(stream):
    chances = [
        (stream.release, 0.8),
        (stream.correct, 0.7),
        (stream.trim, 0.6),
        (stream.save, 0.3),
        (stream.restart, 0.1),
    ]
    for _ in range(50):
        for action, chance in chances:
            if (action == stream.release and not stream.right) or stream.rng.random() < chance:
                action()
                stream.check()


SPECS = [[(30, 1000)], [(30, 25)], [20], [None, 3, (8, 5)], [5, 40, (10, 12), (25, 60)]]


@pytest.mark.parametrize("times", TIMES)
@pytest.mark.parametrize("specs", SPECS, ids=str)
def test_windows_hold_what_they_would_had_the_right_labels_come_first(specs, times):
    live_through(Stream(specs, "binary", times, seed=len(times)))


@pytest.mark.parametrize("times", ["in order", "shuffled"])
@pytest.mark.parametrize("kind", ["weighted", "multiclass"])
def test_so_do_unranked_windows(kind, times):
    live_through(Stream([None, 15, (20, 30)], kind, times, seed=1))


def filled(pairs, size=None, keys=True):
    pair_log = PairLog()
    pair_log.append(columns(pairs, keys=keys))
    window = CountWindow(pair_log, size, ranked=True)
    window.advance(pair_log.end, 0)
    pair_log.trim([window])
    pair_log.take_changes(0)
    return pair_log, window


def apply(pair_log, window, kind, old, new=None):
    return correct(pair_log, [window], np.array([kind]), columns([old]), columns([new or old])).item()


def in_order(count):
    return [Pair(number / 100, number % 2, number, number, 1, number + 1) for number in range(count)]


@pytest.mark.parametrize("zero_keys", [False, True])
def test_without_keys_the_old_label_and_weight_pick_the_pair(zero_keys):
    pairs = [Pair(0.5, label, 7, 7, weight, 0) for label, weight in [(0, 1), (0, 2), (1, 1)]]
    pair_log, window = filled(pairs, keys=zero_keys)
    named = pairs[0]._replace(key=9)
    assert apply(pair_log, window, RELABEL, named, named._replace(label=1))
    assert window.pairs().label.tolist() == [True, False, True]
    assert not apply(pair_log, window, REMOVE, named._replace(score=0.25))
    assert not apply(pair_log, window, REMOVE, named._replace(predicted=8))
    assert [apply(pair_log, window, REMOVE, named) for _ in range(2)] == [True, False]


def test_a_pair_with_another_key_is_left_alone():
    pairs = in_order(3)
    assert not apply(*filled(pairs), REMOVE, pairs[1]._replace(key=99))


@pytest.mark.parametrize("kind", Correction)
def test_one_block_is_stored_again_and_a_checkpoint_in_progress_is_untouched(kind):
    pairs = in_order(80)
    pair_log, window = filled(pairs)
    taken = list(pair_log.pieces(0))
    apply(pair_log, window, kind, pairs[20], pairs[20]._replace(label=1))
    ranges, pieces = pair_log.take_changes(80)
    assert (ranges, [first for first, _ in pieces], pair_log.end) == ([(16, 24)], [16], 80)
    assert Pairs.concat([piece for _, piece in taken]).label.tolist() == [pair.label for pair in pairs]
    assert pair_log.take_changes(80) == ([], [])


def test_a_count_window_takes_back_spare_pairs_and_is_then_short():
    pairs = in_order(40)
    pair_log, window = filled(pairs, size=16)
    sizes = []
    for pair in pairs[:29:-1]:
        apply(pair_log, window, REMOVE, pair)
        sizes.append(len(window))
    assert sizes == [16] * 8 + [15, 14]


def test_many_pairs_can_go_between_the_same_two():
    pairs = in_order(2)
    pair_log, window = filled(pairs, size=150)
    late = [pairs[0]._replace(key=10 + count) for count in range(200)]
    for pair in late:
        apply(pair_log, window, INSERT, pair)
    assert window.pairs().key.tolist() == keys([*late, pairs[1]])[-150:]


def test_a_window_that_lags_is_refused():
    pair_log, window = filled(pairs := in_order(2))
    pair_log.append(columns(pairs))
    with pytest.raises(ValueError, match="must advance"):
        apply(pair_log, window, REMOVE, pairs[0])


@pytest.mark.parametrize("times", TIMES)
@pytest.mark.parametrize("spec", [(30, 1000), (7.1, 6), 10], ids=str)
def test_advancing_only_when_due_equals_advancing_always(spec, times):
    always, lazy = (Stream([spec], "binary", times, seed=3) for _ in range(2))
    (eager,), (window,) = always.windows, lazy.windows
    skipped = 0
    for step in range(400):
        for stream in (always, lazy):
            if step % 25 == 0:
                stream.release()
                stream.correct()
            stream.now += 0.3
        eager.advance(always.log.end, always.now)
        if lazy.now >= window.next_change:
            window.advance(lazy.log.end, lazy.now)
            lazy.trim()
        else:
            skipped += 1
        assert (sorted(contents(window)), window.truncated) == (sorted(contents(eager)), eager.truncated)
    assert skipped > 200


def test_next_change_is_never_late_through_rounding():
    for time, seconds in np.random.default_rng(0).uniform(0, 10, (300, 2)).tolist():
        pair_log = PairLog()
        pair_log.append(columns([Pair(0.5, 1, time, time, 1, 1)]))
        window = TimeWindow(pair_log, seconds, 10, ranked=False)
        window.advance(1, time)
        assert window.next_change == pytest.approx(time + seconds, rel=1e-14)
        window.advance(1, math.nextafter(window.next_change, 0))
        assert len(window) == 1


def test_what_is_held_can_be_read_while_a_window_starts_in_a_renumbered_block():
    pairs_log, count = PairLog(), 3 * block.BLOCK
    windows = [CountWindow(pairs_log, None, True), CountWindow(pairs_log, 2, True)]
    pairs_log.append(pairs := Pairs(np.arange(float(count)), np.arange(count) % 2 == 0, np.arange(float(count))))
    for window in windows:
        window.advance(count, count)
    correct(pairs_log, windows, np.array([REMOVE]), pairs[-1:], pairs[-1:])
    assert held_pairs(pairs_log, windows).score.tolist() == list(range(count - 1))
