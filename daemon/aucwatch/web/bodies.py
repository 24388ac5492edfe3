"""Read request bodies within a memory budget. Past it they go to temporary files, so a slow client delays no other."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import IO

from aiohttp import web

from aucwatch.config.model import MIB
from aucwatch.decode import gunzip
from aucwatch.errors import WritesRefused
from aucwatch.web.receiving import body_file, body_parts, require_readable

SMALL_BODY = 64 * 1024
_BUDGET = 16 * MIB
_LONG_BODY = 4 * MIB


def take_small(request: web.Request, limit: int) -> bytes:
    """A small body that has all arrived, as it was sent. Any other is left unread, and gives no bytes."""
    require_readable(request, limit)
    content = request.content
    return content.read_nowait() if content.is_eof() and content.total_bytes <= min(limit, SMALL_BODY) else b""


class Bodies:
    def __init__(self, folder: Path | None) -> None:
        self._folder, self._in_memory = folder, 0
        # These bound the disk that is used. A body that waits for one is not read, which slows its sender down.
        self._short_files, self._long_files = asyncio.Semaphore(256), asyncio.Semaphore(32)
        # Parsed events take several times the room of their text: one body is parsed while another is committed.
        self._parsing = asyncio.Semaphore(2)

    @asynccontextmanager
    async def read(self, request: web.Request, limit: int, taken: bytes = b"") -> AsyncIterator[bytes]:
        """The body, inflated. Parse and commit it inside the block. `taken` is what `take_small` gave, if called."""
        if (taken := taken or take_small(request, limit)) and not _is_zipped(taken):
            yield taken
            return
        parts = [taken] if taken else []
        async with AsyncExitStack() as held:
            held.callback(parts.clear)  # A refusal's traceback would keep them until the garbage collector comes.
            file = await self._receive(request, limit, parts, held)
            if file or sum(map(len, parts)) > SMALL_BODY or _is_zipped(b"".join(parts)):
                await held.enter_async_context(self._parsing)
            parts[:] = [await asyncio.to_thread(file.read) if file else b"".join(parts)]
            yield await asyncio.to_thread(gunzip, parts[0], limit) if _is_zipped(parts[0]) else parts[0]

    async def _receive(
        self, request: web.Request, limit: int, parts: list[bytes], held: AsyncExitStack
    ) -> IO[bytes] | None:
        """Read the body into `parts`, or else into the file that is returned."""
        size, file, slots = 0, None, None
        stage = await held.enter_async_context(AsyncExitStack())
        try:
            async for part in body_parts(request, limit):
                parts.append(part)
                size += len(part)
                if file is None and (size <= SMALL_BODY or (size <= _LONG_BODY and self._in_memory < _BUDGET)):
                    self._count(len(parts[-1]))
                    stage.callback(self._count, -len(parts[-1]))
                    continue
                file = file or held.enter_context(body_file(self._folder))
                await asyncio.to_thread(file.writelines, parts)  # A busy disk must not hold up health checks.
                parts.clear()
                if slots is not (needed := self._short_files if size <= _LONG_BODY else self._long_files):
                    await stage.aclose()
                    await stage.enter_async_context(slots := needed)
            if file:
                file.seek(0)
        except OSError as error:
            raise WritesRefused(f"a large body cannot be put in a temporary file: {error.strerror}") from None
        return file

    def _count(self, size: int) -> None:
        self._in_memory += size


def _is_zipped(body: bytes) -> bool:
    return body.startswith(b"\x1f\x8b")
