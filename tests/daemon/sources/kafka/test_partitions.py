import math

import pytest
from confluent_kafka import Message

from aucwatch.sources.kafka.partitions import OwnedPartition, PartitionId, PartitionPosition, ready


def partition(topic, end, times, partition=0):
    made = OwnedPartition(PartitionId(topic, partition), PartitionPosition("id", 0, "live"), {})
    made.stable = end
    if times:
        made.add([Message(offset=at, value=b"{}", timestamp=(1, 1000 * time)) for at, time in enumerate(times)])
    return made


def counts(*partitions):
    return {found.topic: count for found, count in ready(partitions)}


def test_a_partition_waits_for_the_unfetched_records_of_its_partner():
    assert counts(partition("scores", 9, [1, 2, 3, 4]), partition("labels", 9, [])) == {}
    assert counts(partition("scores", 9, [1, 2, 3, 4]), partition("labels", 9, [2])) == {"scores": 2, "labels": 1}


def test_it_does_not_wait_for_an_idle_partner_or_another_partition():
    assert counts(partition("scores", 9, [1, 2, 3]), partition("labels", 0, [])) == {"scores": 3}
    assert counts(partition("scores", 9, [1, 2, 3]), partition("labels", 9, [], partition=1)) == {"scores": 3}


def test_a_record_out_of_time_order_keeps_its_place():
    assert counts(partition("scores", 9, [1, 7, 2, 3]), partition("labels", 9, [4])) == {"scores": 1, "labels": 1}


def test_a_partition_that_is_always_behind_still_lets_waits_end():
    busy = partition("scores", 0, [])
    busy.note_end(100, 100, asked_at=1.0)
    assert busy.caught_up() == -math.inf
    for second in range(2, 6):
        busy.note_end(100 * second, 100 * second, asked_at=second)
        busy.position = PartitionPosition("id", 100 * second - 5, "live")
        reached = busy.caught_up()
    assert 3 <= reached < 5


def test_overlapping_transactions_let_waits_end_but_one_that_stays_open_does_not():
    busy = partition("labels", 0, [])
    for second in range(1, 20):
        stable = 100 * min(second, 10) - 50
        busy.note_end(stable, 100 * second, asked_at=second)
        busy.position = PartitionPosition("id", stable, "live")
        reached = busy.caught_up()
    assert 8 <= reached < 10
    assert busy.blocked_for(19) == 9


@pytest.mark.parametrize(("first", "is_copy"), [(0, True), (20, True), (45, False)])
def test_a_copy_with_new_times_is_known_by_the_last_records_however_it_is_cut(first, is_copy):
    def read(owned, numbers, at_once):
        for start in range(0, len(numbers), at_once):
            some = enumerate(numbers[start : start + at_once], start)
            owned.add([Message(offset=at, value=b"%d" % n, timestamp=(1, 9000)) for at, n in some])
            if owned.holds_copies():
                return True
            owned.position, owned.held = owned.position_after(len(owned.held.values)), owned.held[:0]
        return False

    read(old := partition("old", 0, []), range(50), 7)
    new = partition("new", 0, [])
    new.position = PartitionPosition("new", 0, "first", old_topic_time=1.0, old_tails=frozenset({old.position.tail}))
    assert read(new, range(first, 90), 3) == is_copy
