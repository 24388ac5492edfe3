"""Ask every address of every target for its sketch, and tell which answers are replicas of their own."""

import asyncio
import os
from dataclasses import dataclass
from typing import Literal

import aiohttp

from aucwatch.pool.sketch.decode import BadSketch, decode
from aucwatch.pool.sketch.format import MAGIC, Sketch
from aucwatch.pool.targets import Resolver, Target

MOST_SKETCH_BYTES = 2**30

State = Literal["up", "duplicate", "unused", "unresolved", "unreachable", "not_ready", "bad_answer"]


@dataclass
class Replica:
    target: str
    address: str
    """The target's URL with one of its addresses for the host. Where there is none, the target's URL."""
    state: State
    detail: str = ""
    release: str | None = None

    @property
    def missing(self) -> bool:
        return self.state not in ("up", "duplicate", "unused")


Answer = tuple[Replica, Sketch | None]


async def fetch_all(targets: list[Target], resolve: Resolver, seconds: float) -> tuple[list[Replica], list[Sketch]]:
    """Every address, and the sketches of those that are up, in the same order."""
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        timeout=aiohttp.ClientTimeout(),
        auto_decompress=False,
        read_bufsize=2**20,
    ) as session:
        answers = await asyncio.gather(*(_ask_all(session, target, resolve, seconds) for target in targets))

    replicas, sketches, seen = [], [], dict[str, str]()
    for replica, sketch in (answer for of_target in answers for answer in of_target):
        replicas.append(replica)
        if sketch is not None and sketch.header.daemon in seen:
            replica.state, replica.detail = "duplicate", f"the same daemon as {seen[sketch.header.daemon]}"
        elif sketch is not None:
            seen[sketch.header.daemon] = replica.address
            sketches.append(sketch)
    return replicas, sketches


async def _ask_all(session: aiohttp.ClientSession, target: Target, resolve: Resolver, seconds: float) -> list[Answer]:
    try:
        hosts = sorted(set(await asyncio.wait_for(resolve(target.host), seconds)))
        cause = "the name has no address"
    except OSError as error:
        hosts, cause = [], error.strerror or "the name was not resolved in time"
    if not hosts:
        return [(Replica(str(target.url), str(target.url), "unresolved", cause), None)]
    answers = await asyncio.gather(*(_ask(session, target, host, seconds) for host in hosts))

    # A machine with IPv4 and IPv6 is in a name twice, and its daemon may listen on one only. So the fuller family
    # says how many replicas there are, and a closed door in the other is not a missing replica.
    families = [[a[0] for a, host in zip(answers, hosts, strict=True) if (":" in host) == six] for six in (False, True)]
    _, other = sorted(families, key=lambda family: (-len(family), sum(replica.missing for replica in family)))
    for replica in other:
        if replica.state == "unreachable":
            replica.state = "unused"
    return answers


async def _ask(session: aiohttp.ClientSession, target: Target, host: str, seconds: float) -> Answer:
    address = target.url.with_host(host)

    def failed(state: State, detail: str) -> Answer:
        return Replica(str(target.url), str(address), state, detail), None

    # The name goes with the request, for a proxy to route by and for the certificate to be checked against.
    headers = {"Host": target.url.host_port_subcomponent or "", "Accept-Encoding": "identity"}
    headers |= target.credentials.headers()
    if target.authorization:
        headers["Authorization"] = target.authorization
    url, name = (address / "v1/sketch").with_query(target.filters), target.host if address.scheme == "https" else None
    tls = target.credentials.tls() if name else True
    try:
        async with (
            asyncio.timeout(seconds),
            session.get(url, headers=headers, allow_redirects=False, server_hostname=name, ssl=tls) as reply,
        ):
            if reply.status in (401, 403):
                advice = "it needs a read or admin token in --token-file, a client certificate, or its name in `hosts`"
                return failed("bad_answer", f"HTTP status {reply.status}; {advice}")
            if reply.status != 200:
                return failed("not_ready" if reply.status == 503 else "bad_answer", f"HTTP status {reply.status}")
            body = await _body(reply)
        sketch = await asyncio.to_thread(decode, body)
    except BadSketch as error:
        return failed("bad_answer", str(error))
    except TimeoutError:
        return failed("unreachable", f"no full answer within {seconds:g} s")
    except aiohttp.ClientSSLError as error:
        return failed("unreachable", f"TLS failed: {error.__cause__}")
    except OSError as error:
        return failed("unreachable", os.strerror(error.errno) if error.errno else "cannot connect")
    except aiohttp.ClientError:
        # Its text may quote the answer, and a proxy's answer may quote our credentials.
        return failed("bad_answer", "the answer broke off, or is not HTTP")
    return Replica(str(target.url), str(address), "up", release=sketch.header.release), sketch


async def _body(reply: aiohttp.ClientResponse) -> bytearray:
    body = bytearray()
    async for piece in reply.content.iter_any():
        body += piece
        if len(body) > MOST_SKETCH_BYTES:
            raise BadSketch("the sketch is larger than 1 GiB; add a filter such as ?window=100000 to the URLs")
        if not MAGIC.startswith(body[: len(MAGIC)]):
            break
    return body
