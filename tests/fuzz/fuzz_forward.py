"""A forwarder's two parsers: the one that counts a body's events, and the one that unpacks its batches."""

import gzip
import json
import zlib
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["aucwatch.forward", "aucwatch.web.envelope", "aucwatch.decode.inflate"]):
    from aucwatch.decode import Unreadable, gunzip
    from aucwatch.forward.count import count_events
    from aucwatch.web.envelope import Envelope, Spooled, head_of, unpack

from msgspec import Raw

from aucwatch.errors import Failure
from aucwatch.web.replies import Refusal
from tests.fuzz.harness import fuzz

LIMIT = 2**22


def counted(pieces):
    with suppress(Refusal):
        return count_events(pieces, LIMIT)


def body(data):
    """The format is told from the first piece, so that holds the first two lines."""
    count, step = counted([data]), 1 + len(data) % 9
    blank = len(data) - len(data.lstrip(b"\xef\xbb\xbf \t\r\n\v\f"))
    first = max(data.find(b"\n{", blank) + 2, blank + 4)
    if not data.startswith(b"\x1f\x8b"):
        assert counted([data[:first], *(data[at : at + step] for at in range(first, len(data), step))]) == count
    try:
        events = json.loads(data.decode())
    except (ValueError, RecursionError):
        return
    if isinstance(events, list) and all(isinstance(event, dict) for event in events):
        assert count == len(events)
        assert counted([b"\n".join(json.dumps(event).encode() for event in events)]) == count


def zipped(data):
    """The forwarder and the daemon each have a reader of gzip's members. Python's own must agree with them."""
    data = b"\x1f\x8b" + data
    try:
        content = gunzip(data, LIMIT)
    except Unreadable:
        content = None
    assert (counted([data]) is None) == (counted([data[:2], data[2:9], data[9:]]) is None) == (content is None)
    if content is not None:
        with suppress(zlib.error):
            assert gzip.decompress(data) == content


def batch(data):
    head, _, bodies = data.partition(b"\n")
    with suppress(Failure):
        unpack(data)
    try:
        envelope, requests = unpack(len(head).to_bytes(4) + head + bodies)
    except Failure:
        return
    assert b"".join(content for _, _, content in requests) == bodies
    assert [len(content) for _, _, content in requests] == [each.size for each in envelope.requests]
    assert unpack(head_of(envelope) + bodies)[0] == envelope


def check(data):
    if data:
        (body, zipped, batch)[data[0] % 3](data[1:])


def seeds():
    events = [{"id": f'{{"\\{n}\n', "score": 0.5, "more": {"a": [{}]}} for n in range(3)]
    lines = "\r\n \n".join(map(json.dumps, events))
    for text in json.dumps(events, indent=1), "\ufeff" + lines, 'sep=;\nid;score\r\n"a\n""b""";0.5\n\nc d;1\n':
        yield b"\0" + text.encode()
        yield b"\1" + (gzip.compress(text.encode(), mtime=0) + b"\0\0" + gzip.compress(b"", mtime=0))[2:]
    described = b"{}", b'{"kserve":true,"query":{"model":"m"},"headers":{"ce-id":"1"},"key":"YQ=="}'
    requests = [Spooled("a" * 32, number, 1.5, 2, 1, Raw(each)) for number, each in enumerate(described, 1)]
    yield b"\2" + head_of(Envelope("a" * 32, "pod", ["b" * 32], 1.0, requests))[4:] + b"\n{}[]"


if __name__ == "__main__":
    fuzz(check, seeds())
