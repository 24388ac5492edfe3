import gzip
import io
import json
import os
import sys
from datetime import UTC, datetime

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from sklearn.metrics import roc_auc_score

from aucwatch.config.model import DAY, ObjectSource
from aucwatch.decode import MissingExtra
from aucwatch.errors import Failure, WritesRefused
from aucwatch.sources.objects import bucket
from aucwatch.sources.objects.reader import ObjectReader
from tests.support.daemon import DaemonProcess, aucwatch, json_lines
from tests.support.outside import eventually, free_port
from tests.support.servers import S3


@pytest.fixture(scope="module")
def server():
    with S3() as server:
        yield server


@pytest.fixture
def s3(server, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    return server.bucket


def pairs(scores):
    return [{"score": score, "label": 1} for score in scores]


def parquet(events):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(events), file := io.BytesIO(), row_group_size=20_000)
    return file.getvalue()


def reader_of(folder, channel):
    channel.running = (source := ObjectSource(f"s3://data/{folder}")).name
    return ObjectReader(source, {}, channel)


@pytest.mark.parametrize("write", [json_lines, parquet, lambda events: gzip.compress(json.dumps(events).encode(), 1)])
def test_an_object_counts_once_although_each_run_makes_one_commit(s3, channel, write):
    s3.put("once/a", write(pairs(range(50_000))))
    runs = 0
    while runs := runs + 1:
        channel.commits_left = 1
        try:
            reader_of("once", channel).poll(0)
            break
        except WritesRefused:
            assert runs < 20
    reader_of("once", channel).poll(0)
    assert runs > 1
    assert channel.scores == list(range(50_000))


def test_paths_give_columns_and_notes_are_left_out(s3, channel):
    output = {"endpointOutput": {"encoding": "CSV", "data": "0.25"}}
    capture = {"captureData": output, "eventMetadata": {"eventId": "e", "inferenceTime": "2026-03-02T10:00:00Z"}}
    s3.put("paths/a/version=v%201 ä/year=2026/month=3/day=02/part 0.parquet", parquet(pairs([0.5])))
    s3.put("paths/fraud/blue/2026/03/02/10/00-00-000-e.jsonl", json_lines([capture]))
    for note in "paths/_temporary/0/a", "paths/a/.part.crc", "paths-old/a":
        s3.put(note, json_lines(pairs([9])))
    reader_of("paths/**", channel).poll(0)
    hive, sagemaker = channel.batches
    assert (list(hive.version.values), hive.time[0]) == (["v 1 ä"], datetime(2026, 3, 2, tzinfo=UTC).timestamp())
    assert (list(sagemaker.model.values), list(sagemaker.version.values)) == (["fraud"], ["blue"])


def test_replaced_broken_and_deleted_objects(s3, channel):
    s3.put("life/a", json_lines(pairs([1])))
    s3.put("life/b", gzip.compress(json_lines(pairs([2])))[:-4])
    (reader := reader_of("life/*", channel)).poll(0)
    reader.poll(1)
    assert (channel.scores, channel.rejections) == ([1, 2], [("s3://data/life/b", 2)])
    s3.put("life/a", json_lines(pairs([3])))
    s3.delete("life/b")
    reader.poll(2)
    assert channel.scores == [1, 2, 3]
    assert len(channel.positions(channel.running)) == 2
    reader.poll(2 + 7 * DAY)
    assert len(channel.positions(channel.running)) == 1


def test_an_object_that_is_written_again_and_a_wider_path_count_nothing_twice(s3, channel):
    s3.put("wide/a.jsonl", json_lines(pairs([1, 2, 3])))
    s3.put("wide/b.json", json_lines(pairs([4])))
    reader_of("wide/*.jsonl", channel).poll(0)
    s3.put("wide/a.jsonl", json_lines(pairs([5, 1, 2, 3])))
    reader_of("wide/*.jsonl", channel).poll(0)
    for source in [source for source in channel.stored if source.startswith("rereads")]:
        del channel.stored[source]  # As in a state of the last release.
    channel.forget_rows()
    for path in "wide/**", "wide/*.jsonl", "wide":
        reader_of(path, channel).poll(0)
    assert channel.scores == [1, 2, 3, 5, 4]


def test_a_parquet_object_that_changes_under_the_reader_is_not_taken_for_damaged(s3, channel, monkeypatch):
    monkeypatch.setattr(bucket, "_READ_AHEAD", 1024)
    s3.put("moving/a", parquet(pairs(range(100_000))))
    data = bucket.Bucket("s3://data/moving/a")
    batches = data.raw_batches(*data.listing(), ObjectSource("").mapping, channel.settings)
    next(batches)
    s3.put("moving/a", parquet(pairs(range(1, 100_001))))
    with pytest.raises(bucket.Changed):
        list(batches)


def test_parquet_waits_for_its_extra(s3, channel, monkeypatch):
    s3.put("extra/a", parquet(pairs([1])))
    s3.put("extra/b", json_lines(pairs([2])))
    with monkeypatch.context() as patch, pytest.raises(MissingExtra):
        patch.setitem(sys.modules, "pyarrow.parquet", None)
        reader_of("extra", channel).poll(0)
    reader_of("extra", channel).poll(0)
    assert (channel.scores, channel.rejections) == ([2, 1], [])


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("AWS_SECRET_ACCESS_KEY", "wrong-s3cret", "403 Forbidden, SignatureDoesNotMatch"),
        ("AWS_SESSION_TOKEN", "s3cret-token", "the server answered 40"),
        ("AWS_ENDPOINT_URL", "http://u:s3cret@127.0.0.1:{port}", "cannot read s3://data/x"),
    ],
)
def test_a_failure_shows_no_secret(s3, channel, monkeypatch, name, value, cause):
    monkeypatch.setenv(name, value.format(port=free_port()))
    with pytest.raises(Failure, match=cause) as caught:
        reader_of("x", channel).poll(0)
    assert "s3cret" not in str(caught.value)


def test_the_daemon_replay_and_send_agree_although_the_daemon_is_killed(tmp_path, s3):
    chance = np.random.default_rng(1)
    labels = chance.integers(2, size=120_000)
    scores = chance.normal(labels)
    events = [{"score": score, "label": label} for score, label in zip(scores.tolist(), labels.tolist(), strict=True)]
    auc = pytest.approx(roc_auc_score(labels, scores), abs=1e-12)
    s3.put("all/a.jsonl", json_lines(events[:100_000]))
    source = {"type": "file", "path": "s3://data/all/**", "every": "0.2s", "set": {"model": "m"}}
    with DaemonProcess(tmp_path, {"defaults": {"windows": [10**6]}, "sources": [source]}) as daemon:
        eventually(lambda: daemon.report()["accepted"])
        daemon.kill()
        daemon.start()
        s3.put("all/more/b.gz", gzip.compress(json_lines(events[100_000:]), 1))
        eventually(lambda: daemon.report()["accepted"] >= len(events))
        assert (daemon.report()["accepted"], daemon.window()["auc"]) == (len(events), auc)
        for expected in "20,000 accepted", "0 accepted, 20,000 duplicates":
            sent = aucwatch("send", "s3://data/all/more/b.gz", "--url", daemon.url)
            assert sent.stdout.startswith(expected), sent.stderr
    replayed = json.loads(aucwatch("replay", "s3://data/all/", "-c", daemon.config_file, "--json").stdout)
    assert (replayed["windows"][0]["auc"], replayed["windows"][0]["model"]) == (auc, "m")
