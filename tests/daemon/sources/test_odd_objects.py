"""What S3, Google Cloud Storage and Azure do and SeaweedFS does not, from a mock on loopback."""

import gzip
import json
import math
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from aucwatch.config.model import DAY, HOUR, ObjectSource
from aucwatch.errors import Failure
from aucwatch.sources.objects.reader import ObjectReader
from tests.support.daemon import DaemonProcess, json_lines
from tests.support.outside import eventually

MODIFIED = "Mon, 02 Mar 2026 10:00:00 GMT"
ARCHIVED = {"s3": (403, "InvalidObjectState"), "az": (409, "BlobArchived")}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        objects, url = self.server.objects, urlsplit(self.path)
        if "comp=list" in url.query:
            blob = (
                "<Blob><Name>%s</Name><Properties><Content-Length>%d</Content-Length><Etag>v</Etag>"
                f"<Last-Modified>{MODIFIED}</Last-Modified><Content-Type>a</Content-Type></Properties></Blob>"
            )
            blobs = "".join(blob % (key, len(data)) for key, data in objects.items())
            return self.answer(200, f"<EnumerationResults><Blobs>{blobs}</Blobs></EnumerationResults>".encode())
        if "list-type" in url.query:
            entry = (
                "<Contents><Key>%s</Key><Size>%d</Size><ETag>v</ETag>"
                "<LastModified>2026-03-02T10:00:00Z</LastModified></Contents>"
            )
            entries = "".join(entry % (key, len(data)) for key, data in objects.items())
            return self.answer(200, f"<ListBucketResult>{entries}</ListBucketResult>".encode())
        data = objects[key := unquote(url.path).removeprefix("/data/")]
        if refusal := self.server.refusals.get(key):
            return self.answer(refusal[0], f"<Error><Code>{refusal[1]}</Code></Error>".encode())
        if key.endswith(".encoded"):
            if self.server.unpacks and "gzip" not in self.headers.get("Accept-Encoding", ""):
                return self.answer(200, gzip.decompress(data), {"Content-Length": None})
            return self.answer(200, data, {"Content-Encoding": "gzip"})
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        return self.answer(206, data[first : last + 1], {"Content-Range": f"bytes {first}-{last}/{len(data)}"})

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {
            "Content-Length": len(body),
            "ETag": "v",
            "Last-Modified": MODIFIED,
            **(headers or {}),
        }.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def store(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.objects, server.refusals, server.unpacks = {}, {}, False
        url = f"http://127.0.0.1:{server.server_port}"
        for name in list(os.environ):
            if name.startswith(("AWS_", "AZURE_", "GOOGLE_")) or name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        account = {
            "gcs_base_url": url,
            "disable_oauth": True,
            "client_email": "",
            "private_key": "",
            "private_key_id": "",
        }
        for name, value in {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_REGION": "us-east-1",
            "AZURE_STORAGE_ENDPOINT": url,
            "AZURE_STORAGE_ACCOUNT_NAME": "dummy",
            "AZURE_STORAGE_ACCOUNT_KEY": "ZHVtbXk=",
            "GOOGLE_BASE_URL": url,
            "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account),
        }.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.shutdown()


def pair(score):
    return json_lines([{"score": score, "label": 1}])


def reader_of(scheme, channel, path="*"):
    channel.running = (source := ObjectSource(f"{scheme}://data/{path}")).name
    return ObjectReader(source, {}, channel)


@pytest.mark.parametrize("scheme", ARCHIVED)
def test_archived_objects_are_passed_over_at_once_and_read_when_restored(store, channel, scheme):
    store.objects = {name: pair(score) for score, name in enumerate("abcde")}
    store.refusals = dict.fromkeys("abcd", ARCHIVED[scheme])
    for now in 0, 60:
        (reader := reader_of(scheme, channel)).poll(now)
        assert (channel.scores, reader.held_at, len(channel.rejections)) == ([4], math.inf, 4)
    store.refusals = {}
    reader.poll(HOUR)
    assert channel.scores == [4, 0, 1, 2, 3]


@pytest.mark.parametrize("refusal", [(403, "AccessDenied"), (400, "Odd"), (404, "NoSuchKey")])
def test_one_object_that_cannot_be_read_holds_time_back_for_a_day(store, channel, refusal):
    (reader := reader_of("s3", channel)).poll(0)
    store.objects, store.refusals = {"a": pair(1), "b": pair(2)}, {"a": refusal}
    reader.poll(60)
    (reader := reader_of("s3", channel)).poll(DAY)
    assert (channel.scores, reader.held_at, channel.rejections) == ([2], 0, [])
    reader.poll(DAY + 60)
    assert (reader.held_at, channel.rejections) == (math.inf, [("s3://data/a", 1)])


def test_a_bucket_that_gives_no_object_holds_time_back_however_long(store, channel):
    store.objects, store.refusals = {"a": pair(1), "b": pair(2)}, dict.fromkeys("ab", (403, "AccessDenied"))
    reader = reader_of("s3", channel)
    for now in 0, 30 * DAY:
        reader.poll(now)
    assert (reader.held_at, channel.rejections) == (-math.inf, [])


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
def test_an_object_with_a_content_encoding_is_read_whole(store, channel, scheme):
    store.objects, store.unpacks = {"a.encoded": gzip.compress(pair(1)), "b": pair(2)}, scheme == "gs"
    reader_of(scheme, channel).poll(0)
    assert (channel.scores, channel.rejections) == ([1, 2], [])


@pytest.mark.parametrize("key", ["old//a", "old/../a"])
def test_a_key_that_stops_the_listing_is_named_with_the_remedy(store, channel, key):
    store.objects = {key: pair(1)}
    with pytest.raises(Failure, match=f"the key '{key}' .* move or delete that object"):
        reader_of("s3", channel).poll(0)


def test_waits_end_beside_an_archived_object_and_its_labels_come_when_it_is_restored(store, tmp_path):
    labels = {"wait": "2s", "grace": "0s", "release": "on_maturity", "missing": "negative"}
    source = {"type": "file", "path": "s3://data/*", "every": "0.1s"}
    with DaemonProcess(tmp_path, {"defaults": {"labels": labels}, "sources": [source]}) as daemon:
        daemon.post([{"id": id, "score": score} for id, score in zip("abcd", [0.9, 0.6, 0.2, 0.3], strict=True)])
        daemon.post([{"id": "a", "label": 1}])
        store.refusals, store.objects = {"labels": ARCHIVED["s3"]}, {"labels": b"id,label\nd,1\n"}
        eventually(lambda: daemon.report()["windows"] and daemon.window()["negatives"] == 3)
        assert (daemon.metric("source_up"), daemon.report()["rejected"]) == (1, 1)
        store.refusals = {}
        eventually(lambda: daemon.report()["accepted"] == 6)
        assert daemon.window()["auc"] == 0.75


def test_a_delta_table_is_refused_but_not_the_folder_beside_it(store, channel):
    store.objects = {"t/1.json": pair(1), "t/_delta_log/0.json": b"{}", "u/2.json": pair(2)}
    with pytest.raises(Failure, match="a table in Delta format"):
        reader_of("s3", channel, "t/*.json").poll(0)
    reader_of("s3", channel, "*/2.json").poll(0)
    assert channel.scores == [2]
