"""Take requests into the spool, and answer once they are on disk."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import IO

import msgspec
from aiohttp import web

from aucwatch.errors import WritesRefused
from aucwatch.forward.count import GZIP_MAGIC, count_events
from aucwatch.forward.spool import Arrival, Spool
from aucwatch.web.envelope import Request
from aucwatch.web.receiving import body_file, body_parts, key_of, require_readable
from aucwatch.web.replies import Refusal, json_reply

_PIECE = 2**16
_SMALL_BODY = 2**14
_MOST_REQUESTS = 256
_UNCHECKED = (
    "a forwarder has stored these events, and its daemon will check them later; "
    "see the forwarder's log and aucwatch_forward_events_total for any that are rejected"
)


class Receipt(msgspec.Struct):
    """The daemon's answer, from a forwarder. It does not read the events, so it knows of no rejection."""

    accepted: int = 0
    duplicates: int = 0
    rejected: int = 0
    errors: tuple[()] = ()
    corrected: int = 0
    conflicting: int = 0
    late: int = 0
    unscored: int = 0
    warnings: tuple[str, ...] = (_UNCHECKED,)


class _InFile:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        return iter(lambda: self._file.read(_PIECE), b"")


class Intake:
    def __init__(self, spool: Spool, folder: Path, body_bytes: int) -> None:
        self._spool, self._folder = spool, folder
        # A larger body would be told to try again for ever.
        self._limit = min(body_bytes, spool.most_bytes // 2)
        self.skipped = 0
        self._files = asyncio.Semaphore(16)
        self._waiting: list[tuple[Arrival, asyncio.Future[bool]]] = []
        self._committing: asyncio.Task[None] | None = None

    async def events(self, request: web.Request) -> web.Response:
        async with self._body(request) as (pieces, size):
            if not (events := await self._count(pieces)):
                hint = "with curl, send CSV with --data-binary @FILE, since -d strips the line breaks"
                raise Refusal(400, "bad_request", f"the body holds no event; {hint}")
            kept = "content-type", "aucwatch-fields", "aucwatch-upload"
            return await self._store(request, False, kept, pieces, size, events)

    async def kserve(self, request: web.Request) -> web.Response:
        # The logger also copies each call's input, which may be large and holds no score.
        if not request.headers.get("Ce-Type", ".response").endswith(".response"):
            self.skipped += 1
            return json_reply(Receipt(warnings=()))
        named = {"x-request-id", *request.query.get("id_from", "").lower().split(",")} - {"authorization"}
        kept = [name for name in map(str.lower, request.headers) if name in named or name.startswith("ce-")]
        async with self._body(request) as (pieces, size):
            return await self._store(request, True, kept, pieces, size, 1)

    async def settled(self) -> None:
        """Wait until no commit is under way."""
        if self._committing:
            await self._committing

    async def _count(self, pieces: Iterable[bytes]) -> int:
        if isinstance(pieces, list) and not pieces[0].startswith(GZIP_MAGIC):
            return count_events(pieces, self._limit)
        return await asyncio.to_thread(count_events, pieces, self._limit)

    @asynccontextmanager
    async def _body(self, request: web.Request) -> AsyncIterator[tuple[Iterable[bytes], int]]:
        """As it was sent, with its size. All but a small one waits in a file."""
        require_readable(request, self._limit)
        start, size, file = b"", 0, None
        async with AsyncExitStack() as held:
            try:
                async for part in body_parts(request, self._limit):
                    start, size = start + part, size + len(part)
                    if size > _SMALL_BODY:
                        if file is None:
                            await held.enter_async_context(self._files)
                            file = held.enter_context(body_file(self._folder))
                        file.write(start)
                        file.flush()
                        start = b""
            except OSError as error:
                raise self._spool.refuse(f"a large body cannot be put in a temporary file: {error.strerror}") from None
            yield _InFile(file) if file else [start], size

    async def _store(
        self, request: web.Request, kserve: bool, kept: Iterable[str], pieces: Iterable[bytes], size: int, events: int
    ) -> web.Response:
        query = {name: value for name, value in request.query.items() if name != "token"}
        headers = {name: request.headers[name] for name in kept if name in request.headers}
        try:
            described = msgspec.json.encode(Request(kserve, query, headers, key := key_of(request)))
        except UnicodeError:
            raise Refusal(400, "bad_request", "a header or a parameter is not UTF-8") from None
        answer: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.append((Arrival(described, key, pieces, size, events), answer))
        self._committing = self._committing or asyncio.create_task(self._commit())
        return json_reply(Receipt(accepted=events) if await answer else Receipt(duplicates=events, warnings=()))

    async def _commit(self) -> None:
        """The requests that come while one commit is being synced all go into the next."""
        try:
            while self._waiting:
                group, self._waiting = self._waiting[:_MOST_REQUESTS], self._waiting[_MOST_REQUESTS:]
                group = [each for each in group if not each[1].cancelled()]
                try:
                    outcomes = await asyncio.to_thread(self._spool.append, [arrival for arrival, _ in group])
                except (WritesRefused, ValueError) as error:  # A stop closes the files of the requests that it ends.
                    outcomes = [WritesRefused(str(error)) for _ in group]
                for (_, answer), outcome in zip(group, outcomes, strict=True):
                    if answer.cancelled():
                        continue
                    if isinstance(outcome, bool):
                        answer.set_result(outcome)
                    else:
                        answer.set_exception(outcome)
        finally:
            self._committing = None
