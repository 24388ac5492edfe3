import numpy as np
import pytest

from aucsketch.pairs import Pairs
from aucsketch.windows import BLOCK, CountWindow, PairLog, TimeWindow
from aucsketch.windows.by_count import SPARE


def numbered(start, stop, time=0.0):
    """Pairs whose scores are their numbers."""
    score = np.arange(start, stop, dtype=float)
    return Pairs(score, score % 2 == 0, np.zeros(len(score)) + time)


def spans(log, since=0):
    pieces = list(log.pieces(since))
    assert all(pairs.score.tolist() == list(range(first, first + len(pairs))) for first, pairs in pieces)
    return [(first, first + len(pairs)) for first, pairs in pieces]


def test_pieces_end_where_blocks_do():
    log = PairLog()
    log.append(numbered(0, 10))
    log.append(numbered(10, 2 * BLOCK + 5))
    assert spans(log, 7) == [(7, BLOCK), (BLOCK, 2 * BLOCK), (2 * BLOCK, 2 * BLOCK + 5)]
    assert spans(log, log.end) == []


def test_blocks_own_their_memory():
    log, batch = PairLog(), numbered(0, 3 * BLOCK)
    log.append(batch)
    for _, pairs in log.pieces(0):
        for column in ("score", "label", "time"):
            assert not np.shares_memory(getattr(pairs, column), getattr(batch, column))


def test_optional_columns_may_come_and_go_within_a_block():
    full = numbered(3, 5, time=9.0)
    full.predicted, full.weight, full.key = np.array([1.0, 2.0]), np.array([3.0, 4.0]), np.array([5, 6], np.uint64)
    log = PairLog()
    log.append(numbered(0, 3, time=8.0))
    [(_, before)] = log.pieces(0)
    log.append(full)
    log.append(numbered(5, 7, time=7.0))
    [(_, pairs)] = log.pieces(0)
    assert (before.predicted, before.weight, before.key) == (None, None, None)
    assert pairs.predicted.tolist() == [8, 8, 8, 1, 2, 7, 7]
    assert pairs.weight.tolist() == [1, 1, 1, 3, 4, 1, 1]
    assert pairs.key.tolist() == [0, 0, 0, 5, 6, 0, 0]


def test_blocks_go_in_the_order_of_their_times():
    log = PairLog()
    window = TimeWindow(log, 10, 10**6, ranked=True)
    log.append(numbered(0, 3 * BLOCK + 5, time=np.repeat([3, 1, 4, 2], BLOCK)[: 3 * BLOCK + 5]))

    def dropped_by(now):
        window.advance(log.end, now)
        log.trim([window])
        return log.take_dropped()

    assert dropped_by(10) == []
    assert dropped_by(12) == [(BLOCK, 2 * BLOCK), (3 * BLOCK, 3 * BLOCK + 5)]
    log.append(numbered(log.end, log.end + 2, time=12))
    assert spans(log) == [(0, BLOCK), (2 * BLOCK, 3 * BLOCK), (3 * BLOCK + 5, 3 * BLOCK + 7)]
    assert dropped_by(99) == [(0, BLOCK), (2 * BLOCK, 3 * BLOCK), (3 * BLOCK + 5, 3 * BLOCK + 7)]
    assert spans(log) == []


def test_dropped_ranges_that_nobody_takes_are_joined():
    log = PairLog()
    window = TimeWindow(log, 1, 10**6, ranked=False)
    log.append(numbered(0, 9 * BLOCK, time=np.repeat([5, 1, 8, 3, 2, 9, 4, 7, 6], BLOCK)))
    for now in range(12):
        window.advance(log.end, now)
        log.trim([window])
    assert log.take_dropped() == [(0, 9 * BLOCK)]


def test_pairs_that_a_window_has_yet_to_take_in_are_kept():
    log = PairLog()
    window = CountWindow(log, 5, ranked=True)
    log.append(numbered(0, 3 * BLOCK))
    window.advance(BLOCK + 5 + SPARE, 0)
    log.trim([window])
    assert log.take_dropped() == [(0, BLOCK)]


def test_restore_joins_tiny_pieces_and_keeps_gaps():
    numbers = [*range(BLOCK - 3, BLOCK + 3), 5 * BLOCK + 7]
    log = PairLog.restore([(number, numbered(number, number + 1)) for number in numbers], 7 * BLOCK + 1)
    assert spans(log) == [(BLOCK - 3, BLOCK), (BLOCK, BLOCK + 3), (5 * BLOCK + 7, 5 * BLOCK + 8)]
    assert (log.end, log.take_dropped()) == (7 * BLOCK + 1, [])


def test_restore_drops_again_the_start_of_a_block_that_storage_kept():
    log = PairLog.restore([(0, numbered(0, 3)), (8, numbered(8, 9))], 9)
    assert (spans(log), log.take_dropped()) == ([(8, 9)], [(0, 3)])


def test_restore_refuses_pieces_that_overlap():
    with pytest.raises(ValueError, match="overlap"):
        PairLog.restore([(0, numbered(0, 3)), (2, numbered(2, 4))], 4)
