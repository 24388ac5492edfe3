"""Take a request's body and key off the wire, within bounds on size and time."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import IO

from aiohttp import web

from aucwatch.web.replies import Refusal, too_large

SILENCE_SECONDS = 10.0
WHOLE_BODY_SECONDS = 120.0


def key_of(request: web.Request) -> bytes | None:
    """The digest of its Idempotency-Key."""
    key = request.headers.get("Idempotency-Key")
    return blake2b(key.encode(errors="surrogateescape"), digest_size=16).digest() if key else None


def require_readable(request: web.Request, limit: int) -> None:
    if (encoding := request.headers.get("Content-Encoding", "identity").lower()) not in ("identity", "gzip"):
        raise Refusal(415, "bad_request", f"Content-Encoding {encoding!r} is not supported; use gzip or none")
    if (request.content_length or 0) > limit:
        raise too_large(limit)


@contextmanager
def body_file(folder: Path | None) -> Iterator[IO[bytes]]:
    """Closing it writes what a full disk left in the buffer. That error must not replace the refusal."""
    file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    try:
        yield file
    finally:
        with suppress(OSError):
            file.close()


async def body_parts(request: web.Request, limit: int) -> AsyncIterator[bytes]:
    """Only the time spent waiting for the sender counts against it."""
    size, patience, clock = 0, WHOLE_BODY_SECONDS, asyncio.get_running_loop().time
    while not request.content.at_eof():
        asked = clock()
        part = await _next_part(request, min(SILENCE_SECONDS, patience))
        patience, size = patience - (clock() - asked), size + len(part)
        if size > limit:
            raise too_large(limit)
        yield part


async def _next_part(request: web.Request, seconds: float) -> bytes:
    try:
        async with asyncio.timeout(seconds):
            return await request.content.readany()
    except TimeoutError:
        raise Refusal(408, "slow_client", "the body came too slowly; nothing was applied") from None
    except (ConnectionError, web.RequestPayloadError):
        raise Refusal(400, "bad_request", "the body broke off; nothing was applied") from None
