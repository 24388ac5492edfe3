import errno
import gzip
import json
import math
import os
import re
import resource
import sys
import threading

import pyarrow
import pyarrow.parquet
import pytest

from aucwatch.config.model import DAY, HOUR, FieldMapping, FileSource
from aucwatch.sources.files import content as file_content
from aucwatch.sources.files import listing as file_listing
from aucwatch.sources.files.follower import follow
from tests.support.outside import eventually

MANY = list(range(100_000))
"""Enough for several pieces."""


@pytest.mark.parametrize(
    ("mapping", "said"),
    [(FieldMapping(), ["'fraud'", "'2'"]), (FieldMapping({"version": "unused"}, fill={"model": "default"}), [])],
)
def test_the_log_says_once_what_folders_supply(folder, caplog, mapping, said):
    (folder / "model=fraud/version=2").mkdir(parents=True)
    for number in 1, 2:
        folder.append(f"model=fraud/version=2/{number}.jsonl", [number])
    folder.start("**/*", mapping)
    assert folder.poll() == [1, 2]
    assert re.findall(r"from their folders: (\S+)", caplog.text) == said


def test_old_lines_new_lines_and_new_files(folder):
    folder.append("a.jsonl", [1, 2])
    assert folder.poll() == [1, 2]
    folder.append("a.jsonl", [3])
    assert folder.poll(0.1) == [1, 2, 3]
    folder.append("b.csv", b"score,label\n4,0\n")
    assert folder.poll() == [1, 2, 3, 4]


@pytest.mark.parametrize(("pattern", "seen"), [("**/*.jsonl", [1, 2]), ("2026", [1]), ("absent/*", [])])
def test_what_a_path_matches(folder, pattern, seen):
    (folder / "2026/03").mkdir(parents=True)
    folder.append("2026/a.jsonl", [1])
    folder.append("2026/03/\udcff.jsonl", [2])
    folder.append("2026/.a.jsonl.partial", [3])
    (folder / "2026/link.jsonl").symlink_to("a.jsonl")
    os.mkfifo(folder / "2026/pipe.jsonl")
    folder.start(pattern)
    assert sorted(folder.settle()) == seen


def test_the_oldest_file_comes_first(folder):
    for age, name in enumerate("acb"):
        folder.append(name, [age])
        os.utime(folder / name, (0, 1e9 - age))
    assert folder.poll() == [2, 1, 0]


@pytest.mark.parametrize(
    ("start", "rest"),
    [(b'{"score":1,"label":1}\n{"score":2', b'5,"label":1}\n'), (b"score,label\n1,1\n2", b"5,1\n")],
)
def test_a_half_written_line_waits_for_its_other_half(folder, start, rest):
    folder.append("a", start)
    assert folder.settle() == [1]
    assert folder.writer.progress.caught_up == folder.now
    folder.start()
    folder.append("a", rest)
    assert folder.poll() == [1, 25]
    assert not folder.writer.rejections


def test_a_file_written_byte_by_byte(folder):
    for byte in b'\xef\xbb\xbfExport\r\n\r\nnote;label;score\r\n"a\r\nb";1;0,25\r\n;0;0,5\r\n':
        folder.append("a.csv", bytes([byte]))
        folder.poll()
    assert (folder.seen, folder.writer.rejections) == ([0.25, 0.5], [])


def test_a_row_cut_at_the_end_of_a_write_buffer_waits(folder):
    folder.append("a.csv", b"label,score\n1,1".ljust(4092) + b"\n1,2")
    assert folder.settle() == [1]
    folder.append("a.csv", b"5\n")
    assert folder.poll() == [1, 25]


def test_a_line_that_is_never_finished_is_rejected_in_the_end(folder):
    folder.append("a", folder.lines([1]) + b'{"score":2')
    folder.settle()
    assert folder.poll(3600) == [1]
    assert folder.writer.rejections == [(str(folder / "a"), 2)]


@pytest.mark.parametrize(
    ("export", "more", "bad_line"),
    [
        (b"score,label\n1,1\n2,0", b"\n3,1\nx,1\n", 5),
        (b'{"score":1,"label":1}\n{"score":2,"label":1}', b'\n{"score":3,"label":1}\nx\n', 4),
    ],
)
def test_a_last_line_with_no_newline_is_read_once_the_file_is_still(folder, export, more, bad_line):
    folder.append("a", export)
    assert folder.poll() == [1]
    assert folder.settle() == [1, 2]
    folder.start()
    folder.append("a", more)
    assert folder.settle() == [1, 2, 3]
    assert folder.writer.rejections == [(str(folder / "a"), bad_line)]


def test_the_rest_of_a_row_that_was_taken_as_complete_is_not_a_row(folder):
    folder.append("a.csv", b"score,label,note\n1,1,n")
    assert folder.settle() == [1]
    folder.append("a.csv", b"7,1\n2,0,\n")
    assert folder.settle() == [1, 2]
    assert folder.writer.rejections == [(str(folder / "a.csv"), 2)]


def test_a_line_past_the_limit_loses_only_itself(folder):
    folder.append("a", folder.lines([1]) + folder.lines([2], note="x" * 3_000_000) + folder.lines([3]))
    assert folder.poll() == [1, 3]
    assert folder.writer.rejections == [(str(folder / "a"), 2)]


def whole_file(folder, kind):
    if kind == "parquet":
        sink = pyarrow.BufferOutputStream()
        pyarrow.parquet.write_table(pyarrow.table({"score": MANY, "label": [1] * len(MANY)}), sink)
        return sink.getvalue().to_pybytes()
    if kind == "array":
        return json.dumps([{"score": number, "label": 1} for number in MANY]).encode()
    csv = "\n".join(["score,label,note", *(f"{number},1,{'x' * 20}" for number in MANY)]).encode()
    return gzip.compress(csv, 1) if kind == "gzip" else csv


@pytest.mark.parametrize("kind", ["csv", "array", "gzip", "parquet"])
def test_a_restart_after_every_piece(folder, kind):
    folder.append("a", whole_file(folder, kind))
    for _ in range(8):
        folder.step(10)
        folder.start()
    assert folder.writer.deliveries > 2
    assert (folder.settle(), folder.writer.rejections) == (MANY, [])


@pytest.mark.parametrize("kind", ["array", "gzip", "parquet"])
@pytest.mark.parametrize("stall", [1, 100])
def test_a_file_that_is_still_being_copied(folder, kind, stall):
    data = whole_file(folder, kind)
    folder.append("a", data[: len(data) // 2])
    folder.poll()
    folder.poll(stall)
    folder.append("a", data[len(data) // 2 :])
    assert folder.settle() == MANY
    assert len(folder.writer.rejections) == (stall > 1 and kind != "array")


def test_refused_writes_pause_and_lose_nothing(folder):
    folder.append("a", [1])
    folder.poll()
    caught_up = folder.now
    folder.writer.refusing = True
    folder.append("a", [2])
    folder.poll()
    (folder / "a").write_bytes(folder.lines([3]))
    assert folder.settle() == [1]
    assert folder.writer.progress.caught_up == caught_up
    folder.writer.refusing = False
    assert folder.settle() == [1, 2, 3]
    assert folder.writer.progress.caught_up == folder.now


def test_a_source_has_caught_up_only_once_every_file_is_read(folder):
    for name in "ab":
        folder.append(name, "".join(["time,score,label\n", *(f"{10**9 + n},{n},1{' ' * 9}\n" for n in MANY)]).encode())
    while len(folder.seen) <= len(MANY):
        assert (folder.writer.progress.caught_up, folder.writer.progress.behind) == (-math.inf, True)
        folder.step()
    assert folder.writer.progress.event_time == 10**9
    folder.settle()
    assert (folder.writer.progress.caught_up, folder.writer.progress.behind) == (folder.now, False)


def test_a_new_file_that_may_be_incomplete_holds_time_back(folder):
    folder.poll()
    caught_up = folder.now
    folder.append("a.gz", gzip.compress(folder.lines(MANY), 1))
    assert (folder.poll(), folder.writer.progress.caught_up) == ([], caught_up)
    assert (folder.settle(), folder.writer.progress.caught_up) == (MANY, folder.now)


def test_an_unreadable_file_is_reported_once_and_read_when_mended(folder, caplog):
    folder.append("a.csv", b"p,y\n1,1\n2,0\n3,1\n")
    folder.append("b.jsonl", [4])
    folder.settle()
    folder.append("a.csv", b"5,1\n")
    assert folder.settle() == [4]
    (record,) = caplog.records
    assert "a.csv" in record.message
    assert "no score or label column" in record.message and "p, y" not in record.message
    assert (len(folder.writer.rejections), folder.writer.progress.caught_up) == (1, -math.inf)
    folder.start(mapping=FieldMapping({"score": "p", "label": "y"}))
    assert (folder.settle(), folder.writer.progress.caught_up) == ([4, 1, 2, 3, 5], folder.now)


@pytest.fixture
def locked(monkeypatch):
    """Names that cannot be opened or listed. Permissions would not stop root."""

    def guarded(call):
        def guard(path, *arguments, **options):
            if str(path).rstrip("/").rpartition("/")[2] in names:
                raise PermissionError(errno.EACCES, "Permission denied", path)
            return call(path, *arguments, **options)

        return guard

    names = set()
    monkeypatch.setattr(file_content, "open", guarded(open), raising=False)
    monkeypatch.setattr(os, "scandir", guarded(os.scandir))
    return names


@pytest.mark.parametrize("name", ["labels.csv", "sub"])
def test_what_cannot_be_read_holds_time_back_for_a_day_and_blocks_no_other(folder, locked, caplog, name):
    folder.start("**/*")
    folder.poll()
    before, writer = folder.now, folder.writer
    (folder / "sub").mkdir()
    folder.append("sub/labels.csv", b"id,label\na,1\n")
    folder.append("pairs", [1])
    locked.add(name)
    folder.settle()
    assert caplog.text.count("Permission denied") == 1
    folder.start("**/*")
    assert folder.poll(23 * HOUR) == [1]
    assert (writer.progress.caught_up, writer.progress.failing, writer.rejections) == (before, True, [])
    for _ in range(2):
        folder.poll(HOUR)
        assert (writer.progress.caught_up, writer.progress.failing, len(writer.rejections)) == (folder.now, False, 1)
        folder.start("**/*")
    locked.clear()
    folder.settle()
    assert (writer.batches[-1].id.tolist(), writer.batches[-1].time[0]) == ([b"a"], before + 10)


@pytest.mark.parametrize("names", [["logs"], ["a", "b"]])
def test_a_source_that_is_down_holds_time_back_however_long(folder, locked, names):
    folder.poll()
    before = folder.now
    folder.append("a", [1])
    folder.append("b", [2])
    locked.update(names)
    for _ in range(3):
        folder.poll(5 * DAY)
    assert (folder.writer.progress.caught_up, folder.writer.progress.failing) == (before, True)
    locked.clear()
    assert (folder.settle(), folder.writer.rejections, folder.writer.progress.caught_up) == ([1, 2], [], folder.now)


@pytest.mark.parametrize("room", [0, 3])
def test_too_few_descriptors_reject_nothing(folder, room):
    for number in range(100):
        folder.append(f"{number:02}", [number])
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    os.close(lowest_free := os.dup(0))
    resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free + room, limits[1]))
    try:
        for _ in range(100):
            folder.poll(HOUR)
        assert len(folder.seen) == (100 if room else 0)
        assert folder.writer.progress.caught_up == (folder.now if room else -math.inf)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert (sorted(folder.settle()), folder.writer.rejections) == (list(range(100)), [])


@pytest.mark.parametrize(
    ("start", "rest"),
    [(b"label,score\n1,0.9", b"5"), (b"score,label,version\n0.95,1,1", b"2"), (b"score,label\n0.95,tr", b"ue")],
)
def test_a_writer_that_pauses_inside_the_last_cell(folder, start, rest):
    folder.append("a.csv", start)
    assert folder.poll(8) == folder.poll(600) == []
    folder.append("a.csv", rest + b"\n")
    assert (folder.poll(), folder.writer.rejections) == ([0.95], [])


def test_a_label_with_no_newline_holds_time_back_until_it_is_read(folder):
    folder.poll()
    before = folder.now
    folder.append("a.csv", b"label,id\n1,tx-1")
    assert (folder.settle(), folder.writer.progress.caught_up) == ([], before)
    folder.poll(HOUR)
    assert (folder.writer.batches[0].id.tolist(), folder.writer.progress.caught_up) == ([b"tx-1"], folder.now)


def test_thousands_of_finished_files_are_neither_opened_nor_often_listed(folder, monkeypatch):
    for number in range(2_000):
        folder.append(f"{number}.jsonl", [number])
    descriptors = len(os.listdir("/dev/fd"))  # noqa: PTH208
    assert sorted(folder.poll()) == list(range(2_000))
    assert len(os.listdir("/dev/fd")) < descriptors + 100  # noqa: PTH208
    folder.start()
    deliveries, looks, see = folder.writer.deliveries, [], file_listing._see
    monkeypatch.setattr(file_content, "open", None, raising=False)
    monkeypatch.setattr(file_listing, "_see", lambda path, failures: looks.append(path) or see(path, failures))
    for _ in range(16):
        folder.poll(0.25)
    assert (len(looks), folder.writer.deliveries) == (2 * 2_000, deliveries)


def test_the_position_of_a_vanished_file_is_deleted_in_the_end(folder):
    folder.append("a", [1])
    folder.poll()
    (folder / "a").unlink()
    for _ in range(3):
        folder.poll(DAY)
    assert len(folder.writer.positions("file:*")) == 1
    folder.start()
    folder.poll(7 * DAY)
    assert not folder.writer.positions("file:*")


def test_follow_runs_until_it_is_stopped(folder):
    stop = threading.Event()
    thread = threading.Thread(target=follow, args=(FileSource(str(folder / "*"), "*"), folder.writer, stop))
    folder.append("a", [1])
    thread.start()
    try:
        eventually(lambda: folder.seen == [1])
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_that_stays_whole_as_it_grows_counts_once(folder, indent):
    for count in (0, 2, 3, 3, 7):
        events = [{"score": number, "label": 1} for number in range(count)]
        (folder / "a.json").write_text(json.dumps(events, indent=indent) + "\n")
        assert folder.settle() == list(range(count))
        folder.start()
    assert not folder.writer.rejections


def test_parquet_waits_for_its_extra_and_holds_time_back(folder, monkeypatch, caplog):
    pyarrow.parquet.write_table(pyarrow.table({"score": [1], "label": [1]}), folder / "a")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pyarrow.parquet", None)
        folder.poll(10)
        held = folder.writer.progress.caught_up
        assert not folder.settle()
    assert (folder.writer.progress.failing, folder.writer.progress.caught_up) == (True, held)
    assert caplog.text.count("aucwatch[parquet]") == 1
    assert folder.poll(60) == [1]
    assert not folder.writer.rejections
    assert (folder.writer.progress.failing, folder.writer.progress.caught_up) == (False, folder.now)


def test_small_files_share_commits_and_a_refused_one_loses_nothing(folder):
    for number in range(250):
        folder.append(f"{number:03}.jsonl", folder.lines([number]))
    folder.writer.commits_left = 1
    folder.poll()
    assert 1 < len(folder.seen) < 250
    folder.writer.commits_left = math.inf
    folder.start()
    folder.settle()
    assert sorted(folder.seen) == list(range(250))
    assert folder.writer.deliveries < 10
