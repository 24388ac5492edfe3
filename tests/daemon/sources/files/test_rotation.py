import gzip
import json
import random
import shutil

import pytest

both_globs = pytest.mark.parametrize("pattern", ["app.log", "app.log*"])
up_or_down = pytest.mark.parametrize("restart", [False, True], ids=["running", "stopped"])


def compress(path, keep=False):
    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    if not keep:
        path.unlink()


@both_globs
@up_or_down
def test_rotation_by_rename(folder, pattern, restart):
    folder.start(pattern)
    folder.append("app.log", [1])
    folder.poll()
    folder.append("app.log", [2])
    (folder / "app.log").rename(folder / "app.log.1")
    folder.append("app.log", [3])
    if restart:
        folder.start(pattern)
    assert folder.poll() == [1, 2, 3]
    folder.append("app.log.1", [4])
    assert folder.settle() == [1, 2, 3, 4]


def test_a_file_moved_to_another_folder_is_read_to_its_end(folder, tmp_path):
    folder.append("app.log", [1])
    folder.poll()
    with (folder / "app.log").open("ab") as writer:
        (folder / "app.log").rename(tmp_path / "old")
        folder.poll()
        writer.write(folder.lines([2]))
    assert folder.poll() == [1, 2]


def test_a_file_deleted_while_it_is_being_read(folder):
    folder.append("a", range(100_000))
    assert folder.step()
    (folder / "a").unlink()
    assert folder.poll(600) == list(range(100_000))


@both_globs
@up_or_down
def test_rotation_into_gzip(folder, pattern, restart):
    folder.start(pattern)
    folder.append("app.log", [1])
    folder.poll()
    folder.append("app.log", [2])
    (folder / "app.log").rename(folder / "app.log.1")
    compress(folder / "app.log.1")
    folder.append("app.log", [3])
    if restart:
        folder.start(pattern)
    assert sorted(folder.settle()) == [1, 2, 3]
    (folder / "app.log.1.gz").rename(folder / "app.log.2.gz")
    assert sorted(folder.settle()) == [1, 2, 3]


@pytest.mark.parametrize("read_first", [False, True])
def test_a_gzip_beside_its_original(folder, read_first):
    folder.append("a.jsonl", [1, 2])
    if read_first:
        folder.poll()
    compress(folder / "a.jsonl", keep=True)
    assert folder.settle() == [1, 2]
    (folder / "a.jsonl").unlink()
    folder.start()
    assert folder.settle() == [1, 2]


@both_globs
@up_or_down
def test_copy_and_truncate(folder, pattern, restart):
    folder.start(pattern)
    folder.append("app.log", [1])
    folder.poll()
    folder.append("app.log", [2])
    shutil.copy(folder / "app.log", folder / "app.log.1")
    (folder / "app.log").write_bytes(folder.lines([3, 4, 5]))
    if restart:
        folder.start(pattern)
    assert sorted(folder.settle()) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("between", [[], [1000]])
def test_a_poll_between_the_copy_and_the_truncation(folder, between):
    folder.append("app.log", range(1000))
    folder.poll()
    shutil.copy(folder / "app.log", folder / "app.log.1")
    folder.append("app.log", between)
    folder.poll()
    (folder / "app.log").write_bytes(folder.lines([1001]))
    assert folder.settle() == [*range(1000), *between, 1001]


@pytest.mark.parametrize("new", [[3], [3, 4], [3, 4, 5]])
def test_truncation_whatever_the_new_size(folder, new):
    folder.append("a", [1, 2])
    folder.poll()
    (folder / "a").write_bytes(folder.lines(new))
    folder.poll(0.1)
    assert folder.poll(0.1) == [1, 2, *new]


def test_truncation_under_a_writer_that_does_not_append(folder):
    with (folder / "a").open("wb", buffering=0) as writer:
        for numbers in (range(1000), range(1000, 2000), [2000]):
            writer.truncate(0)
            writer.write(folder.lines(numbers))
            folder.settle()
    assert (folder.seen, folder.writer.rejections) == (list(range(2001)), [])


@pytest.mark.parametrize("new", [[1, 2, 3], [3]], ids=["longer", "other"])
def test_replacement(folder, new):
    folder.append("a", [1, 2])
    folder.poll()
    folder.append(".a", new)
    (folder / ".a").replace(folder / "a")
    assert folder.settle() == [1, 2, 3]


def test_an_inode_used_again_by_a_file_with_the_same_start(folder):
    folder.append("monday", range(1000))
    folder.poll()
    (folder / "monday").rename(folder / "tuesday")
    (folder / "tuesday").write_bytes(folder.lines([*range(999), 555, 1000]))
    folder.start()
    assert folder.settle() == [*range(1000), *range(999), 555, 1000]


@pytest.mark.parametrize("second", [b"", b"1,1\n", b"1,1\n2,1\n"])
def test_files_that_begin_alike_are_both_read(folder, second):
    folder.append("a.csv", b"score,label\n1,1\n")
    folder.poll()
    folder.append("b.csv", b"score,label\n" + second)
    folder.settle()
    folder.append("a.csv", b"3,1\n")
    folder.append("b.csv", b"4,1\n")
    folder.start()
    assert folder.settle() == [1, *[1, 2][: second.count(b"\n")], 3, 4]


def test_files_and_state_restored_on_another_machine(folder, tmp_path):
    folder.append("a", [1])
    folder.append("b", [1, 2])
    folder.append("c.gz", gzip.compress(folder.lines([3])))
    assert sorted(folder.settle()) == [1, 1, 2, 3]
    folder.path.rename(tmp_path / "old")
    shutil.copytree(tmp_path / "old", folder.path)
    folder.append("a", [2, 4])
    folder.start()
    assert sorted(folder.settle()) == [1, 1, 2, 2, 3, 4]
    assert len(folder.writer.positions("file:*")) == 3


def test_a_folder_that_is_away_for_a_while(folder, tmp_path):
    folder.append("a", [1])
    folder.poll()
    folder.path.rename(tmp_path / "away")
    for _ in range(3):
        folder.poll(3600)
    (tmp_path / "away").rename(folder.path)
    folder.append("a", [2])
    assert folder.settle() == [1, 2]


@pytest.mark.parametrize("seed", range(30))
def test_every_line_counts_once_through_a_random_history(folder, seed):
    chance, written = random.Random(seed), 0
    log = folder / "app.log"
    for turn in range(80):
        act = chance.choice(["write"] * 4 + ["step"] * 4 + ["rename", "copy", "gzip", "restart", "refuse"])
        if act == "write":
            folder.append("app.log", range(written, written := written + chance.choice([1, 3, 300])))
        elif act == "step":
            folder.step(chance.choice([0.1, 1, 10, 100]))
        elif act == "rename" and log.exists():
            log.rename(folder / f"app.log.{turn}")
        elif act == "copy" and log.exists():
            shutil.copy(log, folder / f"app.log.{turn}")
            log.write_bytes(b"")
        elif act == "gzip" and (old := sorted(folder.path.glob("app.log.*[0-9]"))):
            compress(chance.choice(old))
        elif act == "restart":
            folder.start()
        elif act == "refuse":
            folder.writer.refusing ^= True
    folder.writer.refusing = False
    assert sorted(folder.settle()) == list(range(written))
    assert (folder.writer.rejections, folder.writer.progress.caught_up) == ([], folder.now)


@up_or_down
@pytest.mark.parametrize("kind", ["in place", "renamed", "gzip", "longer"])
def test_a_row_that_is_mended_in_the_middle_is_read_and_no_other_counts_twice(folder, kind, restart):
    def export(middle, more=()):
        data = folder.lines([*range(2000), middle, *range(2001, 4000), *more])
        (folder / name).write_bytes(gzip.compress(data, 0, mtime=0) if kind == "gzip" else data)
        (folder / name).replace(folder / "a")

    name, more = ".a" if kind == "renamed" else "a", [4000] * (kind == "longer")
    export("NA")
    assert len(folder.settle()) == 3999
    export(2000, more)
    if restart:
        folder.start()
    assert sorted(folder.settle()) == [*range(4000), *more]


def test_an_export_without_ids_that_comes_again_with_one_row_changed(folder):
    for last in 3, 4:
        (folder / "a.csv").write_text(f"score,label\n9,1\n{last},1\n6,0\n2,0\n")
        folder.settle()
    assert folder.seen == [9, 3, 6, 2, 4]


def test_a_path_can_be_widened_narrowed_and_put_back(folder):
    written = []
    for turn, pattern in enumerate(["a.log", "*.log", "b*", "a.log", "**/*"]):
        for name, number in ("a.log", turn), ("b.log", turn + 10):
            folder.append(name, [number])
            written.append(number)
        if turn == 4:
            compress((folder / "b.log").rename(folder / "b.log.1"))
        folder.start(pattern)
        folder.settle()
    assert sorted(folder.seen) == sorted(written)


def test_a_position_of_the_last_release_is_honoured_under_a_wider_path(folder):
    folder.append("a.log", [1])
    folder.start("a.log")
    folder.settle()
    ((key, data),) = folder.writer.positions("file:a.log").items()
    old = {name: value for name, value in json.loads(data).items() if name not in ("checksum", "origin", "restarts")}
    folder.writer.stored = {"file:a.log": {key: json.dumps(old).encode()}}
    folder.writer.forget_rows()
    folder.append("a.log", [2])
    folder.start("*")
    assert folder.settle() == [1, 2]
