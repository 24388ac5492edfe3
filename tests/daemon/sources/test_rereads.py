"""Which rows of a file that is read again are new. The test knows, since it makes each version from the last."""

import numpy as np
import pytest

from aucwatch.commit import rereads
from aucwatch.commit.rereads import Pass, Rereads
from aucwatch.events import Batch, Texts


class Daemon:
    """It restarts after every third batch."""

    def __init__(self):
        self.stored, self.runs, self.batches = {}, 0, 0

    def positions(self, source):
        return {name: data for (owner, name), data in self.stored.items() if owner == source and data}

    def read(self, rows, name="a", size=2000):
        """Gives the rows that were applied. A row is its score, with the label as its sign."""
        self.runs, applied = self.runs + 1, []
        for start in range(0, len(rows), size):
            if not self.batches % 3:
                self.rereads = Rereads(self.positions)
            self.batches, part = self.batches + 1, np.array(rows[start : start + size], float)
            same, label = Texts.same("", len(part)), Texts(["0", "1"], (part > 0).astype(np.int32))
            batch = Batch(np.arange(len(part)), same, same, label, abs(part), np.full(len(part), np.nan))
            repeats = self.rereads.sift([Pass(name, str(self.runs), not start)], batch, self.batches)
            self.stored |= self.rereads.hand_over(self.batches)
            applied += part[~repeats].tolist()
        return sorted(applied)


def maker(decimals, seed=0):
    chance = np.random.default_rng(seed)
    return lambda rows: ((1 + chance.beta(2, 5, rows)).round(decimals) * chance.choice([-1, 1], rows)).tolist()


@pytest.mark.parametrize("rows", [40, 7001])
@pytest.mark.parametrize("decimals", [1, 2, 4, 15])
def test_an_export_that_is_edited_gives_only_what_is_new(decimals, rows):
    daemon, make = Daemon(), maker(decimals)
    file, more, top = make(rows), make(rows // 3), make(rows // 10)
    assert daemon.read(file) == sorted(file)
    assert daemon.read(file) == []
    assert daemon.read(file[: rows // 2]) == []
    assert daemon.read(file + more) == sorted(more)
    file = top + file + more
    assert daemon.read(file) == sorted(top)
    file[rows // 2] = 9.0
    assert daemon.read(file) == [9.0]
    assert daemon.read(file[1:]) == []


@pytest.mark.parametrize("decimals", [5, 15])
def test_rows_in_another_order_and_a_window_that_moves(decimals):
    daemon, make = Daemon(), maker(decimals)
    daemon.read(file := make(7000))
    assert daemon.read(sorted(file)) == []
    more = maker(15, 1)(5000)
    assert daemon.read(file[5000:] + more) == sorted(more)


@pytest.mark.parametrize(("rows", "size"), [(300, 2000), (5000, 2000), (1000, 50)])
@pytest.mark.parametrize("decimals", [1, 2, 3, 4, 5])
def test_other_data_under_the_same_name_loses_nothing_to_chance(decimals, rows, size):
    daemon, make = Daemon(), maker(decimals)
    for _ in range(8):
        assert daemon.read(file := make(rows), size=size) == sorted(file)
    more = make(rows)
    assert daemon.read(file + more, size=size) == sorted(more)


@pytest.mark.parametrize("decimals", [1, 2, 3, 4])
def test_a_long_file_after_a_short_one_loses_nothing_and_a_small_one_may_be_sorted(decimals):
    make = maker(decimals)
    for rows in 20, 300:
        (daemon := Daemon()).read(make(rows))
        file = make(1900)
        assert daemon.read(file) == sorted(file)
    assert daemon.read(sorted(file)) == []


def test_a_rotated_log_that_trickles_and_happens_to_begin_alike_loses_no_more_than_that():
    daemon, make = Daemon(), maker(1)
    daemon.read([1.2, 1.3, *make(300)])
    assert daemon.read([1.2, *(rest := [-1.2, *make(300)])], size=1) == sorted(rest)


def test_rows_that_are_all_equal():
    daemon = Daemon()
    assert [len(daemon.read([1] * rows, size=7)) for rows in (30, 30, 45, 10, 46)] == [30, 0, 15, 0, 1]


def test_past_the_limits_rows_are_known_by_place_and_the_oldest_name_goes(monkeypatch):
    monkeypatch.setattr(rereads, "ROWS_OF_A_FILE", 100)
    monkeypatch.setattr(rereads, "ROWS_IN_ALL", 350)
    daemon, file = Daemon(), maker(15)(500)
    assert [len(daemon.read(file[:rows], size=30)) for rows in (250, 250, 120, 500)] == [250, 0, 0, 250]
    assert [len(daemon.read(file, name)) for name in "bcca"] == [500, 500, 0, 500]
    assert sum(len(data or b"") for data in daemon.stored.values()) < 350 * 8 + 300


def test_other_data_loses_nothing_where_it_holds_the_old_first_row_by_chance():
    daemon, make = Daemon(), maker(15)
    daemon.read(old := make(50))
    assert daemon.read(file := [*make(20), old[0], *make(20)]) == sorted(file)
    top = make(39)
    assert daemon.read(top + file, size=40) == sorted(top)


@pytest.mark.parametrize(("old", "new"), [(5, 5), (10, 10), (20, 300), (50, 50)])
def test_other_data_loses_nothing_in_a_short_file_of_coarse_scores(old, new):
    for seed in range(100):
        daemon, make = Daemon(), maker(1, seed)
        daemon.read(make(old))
        assert daemon.read(file := make(new)) == sorted(file), seed


@pytest.mark.parametrize("rows", [3, 5, 10])
def test_a_short_file_of_coarse_scores_may_be_corrected_or_sorted(rows):
    for seed in range(20):
        for edited, new in (lambda file: [*file[:1], 9.0, *file[2:]], [9.0]), (sorted, []):
            (daemon := Daemon()).read(file := maker(1, seed)(rows))
            assert daemon.read(edited(file)) == new, seed
