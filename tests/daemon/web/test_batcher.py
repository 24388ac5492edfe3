"""Requests that share a commit, and are parsed together, get what each would have got alone."""

import asyncio
import json
import random

import pytest

from aucwatch.config.model import FieldMapping
from aucwatch.decode import parse_body
from aucwatch.errors import Failure
from aucwatch.web import batcher
from aucwatch.web.batcher import RequestBatcher, Unparsed, Write
from tests.support.daemon import START, ClockedDaemon

CONFIG = {"limits": {"versions": 2, "line_bytes": 1024}}
MAPPINGS = [FieldMapping(), FieldMapping(fill={"version": "1"}), FieldMapping({"label_time": "known"})]
ODD = [
    *(b'{"score":1', b'{"score":1}', b"{\0\0\0 abcd", b"{}", b'{"score":1,"label":1}{"score":0,"label":7}'),
    b'{"id":"3","label":null,"replace":true}',
    b'{"score":1,"label":1,"note":"%b"}' % (b"x" * 1024),
    b"\n",
    b"score,label\n0.5,1\nhigh,0\n",
]


def body_of(rng):
    if rng.random() < 0.04:
        return rng.choice(ODD)
    score = {"score": rng.choice([rng.random()] * 9 + ["high"]), "version": rng.choice("0000112")}
    label = {"label": rng.choice([0, 1] * 5 + [7])}
    name = {"id": str(rng.randrange(30))}
    event = rng.choice([score | label, score | name, label | name, score | label | {"known": START - 1}])
    return json.dumps(event).encode() + rng.choice([b"", b"\n"])


def outcome(folder, seed, together):
    rng, mapping = random.Random(seed), MAPPINGS[0]

    async def send(to, body, reading, key):
        try:
            events = Unparsed(body, reading) if together and body[:1] == b"{" else [parse_body(body, *reading)]
            receipt = await to.submit(Write("here", events, key))
        except Failure as error:
            return str(error)
        receipt.warnings = []  # Those of the checks go only to a request that is alone.
        return receipt

    async def send_all(to, requests):
        if together:
            return await asyncio.gather(*(send(to, *request) for request in requests))
        return [await send(to, *request) for request in requests]

    with ClockedDaemon(folder, CONFIG, in_memory=True) as daemon:
        requests = []
        for _ in range(200):
            mapping = rng.choice(MAPPINGS) if rng.random() < 0.1 else mapping
            key = b"%d" % rng.randrange(60) if rng.random() < 0.2 else None
            body = body_of(rng)
            # A key is given back only after its commit, if there was no room for the event.
            requests.append((body, ("", mapping, daemon.daemon.config.settings), None if b"version" in body else key))
        answers = asyncio.run(send_all(RequestBatcher(daemon.daemon), requests))
        report = daemon.report()
    return answers, [report[key] for key in ("accepted", "duplicates", "rejected", "windows")]


@pytest.mark.parametrize("seed", range(4))
def test_requests_that_are_parsed_together_keep_their_own_receipts(tmp_path, monkeypatch, seed):
    shared, singles = [], batcher.Singles
    alone = outcome(tmp_path / "alone", seed, together=False)
    monkeypatch.setattr(batcher, "Singles", lambda raw: shared.append(len(raw)) or singles(raw))
    assert outcome(tmp_path / "together", seed, together=True) == alone
    assert max(shared) > 5
    assert all(alone[1])


def test_a_fault_in_parsing_one_body_fails_no_other(tmp_path, monkeypatch):
    def failing(body, *reading):
        if b"fault" in body:
            raise MemoryError
        return parse_body(body, *reading)

    async def send_all(to, reading):
        bodies = [b'{"score":1,"label":1}', b'{"fault"', b'{"score":0,"label":0}']
        writes = [Write("here", Unparsed(body, reading), None) for body in bodies]
        return await asyncio.gather(*map(to.submit, writes), return_exceptions=True)

    monkeypatch.setattr(batcher, "parse_body", failing)
    monkeypatch.setattr(batcher, "parse_singles", lambda bodies, *reading: failing(b"".join(bodies), *reading))
    with ClockedDaemon(tmp_path, in_memory=True) as daemon:
        reading = "", FieldMapping(), daemon.daemon.config.settings
        first, failed, last = asyncio.run(send_all(RequestBatcher(daemon.daemon), reading))
    assert (first.accepted, type(failed), last.accepted) == (1, MemoryError, 1)
