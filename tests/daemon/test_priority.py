from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from aucwatch import priority
from aucwatch.priority import MANY, ahead_of_background, giving_way, going_first, run_in_background

LONG = range(MANY + 1)


@pytest.fixture
def other(monkeypatch):
    monkeypatch.setattr(priority, "_LONGEST_WAIT", 60)
    with ThreadPoolExecutor(1) as thread:
        yield lambda items: thread.submit(list, giving_way(items))


def test_long_work_waits_for_a_write_and_short_work_does_not(other):
    with going_first():
        assert other(range(MANY)).result(30) == list(range(MANY))
        long = other(LONG)
        assert not wait([long], 0.1).done
    assert long.result(30) == list(LONG)


def test_a_write_that_waits_for_long_work_is_waited_for_once(other, monkeypatch):
    monkeypatch.setattr(priority, "_LONGEST_WAIT", 0.01)
    with going_first():
        other(LONG).result(30)
        monkeypatch.setattr(priority, "_LONGEST_WAIT", 60)
        assert other(LONG).result(30) == list(LONG)


def test_the_writer_does_not_give_way_to_itself(other):
    with going_first():
        assert list(giving_way(LONG)) == list(LONG)
        assert not wait([other(LONG)], 0.1).done


def test_only_background_work_waits_for_a_scrape_and_not_for_the_next_one(other):
    with ThreadPoolExecutor(1, initializer=run_in_background) as background:
        with ahead_of_background():
            assert other(LONG).result(30) == list(LONG)
            long = background.submit(list, giving_way(LONG))
            assert not wait([long], 0.1).done
        assert long.result(30) == list(LONG)
        with ahead_of_background():
            assert background.submit(list, giving_way(LONG)).result(30) == list(LONG)
