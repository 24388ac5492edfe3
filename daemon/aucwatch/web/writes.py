"""The routes that change state."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from hashlib import blake2b
from typing import TypeVar

from aiohttp import web
from msgspec.structs import replace

from aucwatch.config.model import Reading
from aucwatch.decode import Draft, gunzip, parse_body, parse_inference
from aucwatch.engine.commands import Forget, SetReference
from aucwatch.errors import Failure
from aucwatch.events import Rejection
from aucwatch.service.daemon import Daemon
from aucwatch.service.recorder import Delivery
from aucwatch.service.references import reference_pairs, reference_reading
from aucwatch.web.bodies import SMALL_BODY, Bodies
from aucwatch.web.replies import Refusal, json_reply

T = TypeVar("T")

_ERRORS_SHOWN = 100


class Writes:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._bodies = Bodies()
        self._parser = ThreadPoolExecutor(1, "parser")
        # Parsed events take several times the room of their text: one body is parsed while another is committed.
        self._large_bodies = asyncio.Semaphore(2)

    async def events(self, request: web.Request) -> web.Response:
        reading, settings = self._reading(request), self._daemon.config.settings
        content_type = request.headers.get("Content-Type", "")
        async with self._parsed(request, lambda body: parse_body(body, content_type, reading, settings)) as draft:
            if not len(draft):
                raise Refusal(400, "bad_request", "the body holds no event")
            return await self._deliver(request, draft)

    async def kserve(self, request: web.Request) -> web.Response:
        config = self._daemon.config
        query = {name: value for name, value in request.query.items() if name != "token"}

        def parse(body: bytes) -> Draft | None:
            return parse_inference(body, request.headers, query, config.reading, config.settings)

        async with self._parsed(request, parse) as draft:
            if draft is None:
                self._daemon.skipped_inference_events += 1
                return _answer(0, 0, [])
            return await self._deliver(request, draft)

    async def put_reference(self, request: web.Request) -> web.Response:
        model, config = self._model(request), self._daemon.config
        reading, content_type = reference_reading(config.reading, model), request.headers.get("Content-Type", "")

        def parse(body: bytes) -> tuple[SetReference, list[Rejection]]:
            draft = parse_body(body, content_type, reading, config.settings)
            pairs, rejections = reference_pairs([draft], config.settings, model)
            return SetReference(model, pairs, self._daemon.now()), rejections

        async with self._parsed(request, parse) as (command, rejections):
            await asyncio.wrap_future(self._daemon.writer.execute(command))
            return _answer(len(command.pairs or ()), 0, rejections)

    async def delete_reference(self, request: web.Request) -> web.Response:
        model = self._model(request)
        await asyncio.wrap_future(self._daemon.writer.execute(SetReference(model, None, self._daemon.now())))
        return json_reply({"model": model})

    async def delete_streams(self, request: web.Request) -> web.Response:
        model, version = self._model(request, "version"), request.query.get("version")
        known = list(self._daemon.engine.catalog.versions.values())
        found = sorted(each.name for each in known if each.model == model and version in (None, each.name))
        await asyncio.wrap_future(self._daemon.writer.execute(Forget([model], version)))
        if version is None and self._daemon.reads_from_kafka(model):
            await self.delete_reference(request)  # Or the group's copy would come back.
        return json_reply({"model": model, "deleted_versions": found})

    async def reload(self, _: web.Request) -> web.Response:
        try:
            await asyncio.to_thread(self._daemon.reload)
        except Failure as error:
            return web.Response(status=500, text=f"The config was not reloaded: {error}\n")
        return web.Response(text="The config was reloaded.\n")

    def _reading(self, request: web.Request) -> Reading:
        reading = Reading() if request.headers.get("Aucwatch-Fields") == "native" else self._daemon.config.reading
        return replace(reading, fill=reading.fill | dict(request.query)) if request.query_string else reading

    def _model(self, request: web.Request, *others: str) -> str:
        """A mistyped parameter must not widen what is deleted."""
        if unknown := request.query.keys() - {"model", *others}:
            raise Refusal(
                400, "bad_request", f"unknown parameter {min(unknown)!r}; use {' and '.join(['model', *others])}"
            )
        model, limit = request.query.get("model", ""), self._daemon.config.settings.limits.text_bytes
        if not model or len(model.encode(errors="replace")) > limit:
            raise Refusal(400, "bad_request", "name the model, as in ?model=default, within limits.text_bytes")
        return model

    @asynccontextmanager
    async def _parsed(self, request: web.Request, parse: Callable[[bytes], T]) -> AsyncIterator[T]:
        limit = self._daemon.config.settings.limits.body_bytes
        if (encoding := request.headers.get("Content-Encoding", "identity").lower()) not in ("identity", "gzip"):
            raise Refusal(415, "bad_request", f"Content-Encoding {encoding!r} is not supported; use gzip or none")
        async with self._bodies.read(request, limit) as body:
            if len(body) <= SMALL_BODY and not body.startswith(b"\x1f\x8b"):
                yield parse(body)
                return
            async with self._large_bodies:
                loop = asyncio.get_running_loop()
                yield await loop.run_in_executor(self._parser, lambda: parse(gunzip(body, limit)))

    async def _deliver(self, request: web.Request, draft: Draft) -> web.Response:
        key = request.headers.get("Idempotency-Key")
        digest = blake2b(key.encode(errors="surrogateescape"), digest_size=16).digest() if key else None
        delivery = Delivery(f"POST {request.path}", [draft], request=digest)
        receipt = await asyncio.wrap_future(self._daemon.writer.submit(delivery))
        return _answer(receipt.accepted, receipt.duplicates, receipt.rejections)


def _answer(accepted: int, duplicates: int, rejections: list[Rejection]) -> web.Response:
    return json_reply(
        {
            "accepted": accepted,
            "duplicates": duplicates,
            "rejected": len(rejections),
            "errors": rejections[:_ERRORS_SHOWN],
        },
        400 if rejections and not accepted and not duplicates else 200,
    )
