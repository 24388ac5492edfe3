"""Input that is small to send and costly to read."""

import gzip
import json
import tracemalloc

import pytest

from aucwatch.decode import TooLarge, Unreadable, gunzip, parse_inference
from tests.daemon.decode.helpers import DEFAULTS, PLAIN, from_file


@pytest.mark.parametrize("content", [b"", b"\n"])
def test_gzip_of_empty_members_is_refused(content):
    body = gzip.compress(content) * 100_000
    for read in (lambda: gunzip(body, 2**25), lambda: from_file(body)):
        with pytest.raises(Unreadable, match="members with almost nothing"):
            read()


def test_a_gzip_member_for_each_event_and_padding_are_read():
    line = b'{"score":0.5,"label":1}\n'
    body = gzip.compress(line) * 20_000 + bytes(100_000)
    assert gunzip(body, 2**25) == line * 20_000
    assert len(from_file(body).events) == 20_000


BINARY = {"name": "p", "datatype": "INT8", "shape": [2**22], "parameters": {"binary_data_size": 2**22}}


@pytest.mark.parametrize(
    "body",
    [
        b'{"predictions":[%b0.5]}' % (b"0.5," * 2**20),
        b'{"predictions":[0.5],"other":[%b{}]}' % (b"{}," * 2**20),
        json.dumps({"outputs": [BINARY]}).encode() + bytes(2**22),
    ],
    ids=["rows", "unread", "binary"],
)
def test_a_reply_with_too_many_values_is_refused_unparsed(body):
    tracemalloc.start()
    try:
        with pytest.raises(TooLarge, match="250,000 values"):
            parse_inference(body, {"Ce-Id": "a"}, {}, PLAIN, DEFAULTS)
        assert tracemalloc.get_traced_memory()[1] < 3 * len(body)
    finally:
        tracemalloc.stop()
