"""The routes that change state."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from difflib import get_close_matches
from typing import TypeVar

from aiohttp import web
from msgspec.structs import replace

from aucwatch.commit.rereads import passes_in
from aucwatch.commit.submission import Receipt
from aucwatch.config.model import MIB, FieldMapping
from aucwatch.config.spelling import spell_value
from aucwatch.decode import RawBatch, parse_body, parse_inference, parse_parts
from aucwatch.decode.body import seems_single
from aucwatch.decode.fields import NAMING, OWN, wanted
from aucwatch.decode.raw import shown
from aucwatch.errors import Failure
from aucwatch.events import Batch
from aucwatch.monitor.commands import ClearSignals, SetReference
from aucwatch.service.daemon import Daemon
from aucwatch.service.references import reference_mapping, reference_pairs
from aucwatch.web.batcher import Events, Reading, RequestBatcher, Unparsed, Write
from aucwatch.web.bodies import SMALL_BODY, Bodies, take_small
from aucwatch.web.page import Page
from aucwatch.web.receiving import key_of
from aucwatch.web.replies import Refusal, json_reply

T = TypeVar("T")

PART = MIB // 2
LARGE_BODY = 4 * PART
"""Past this, the writer parses a body part by part."""


class Writes:
    def __init__(self, daemon: Daemon, bodies: Bodies, page: Page) -> None:
        self._daemon, self._bodies, self._page, self._batcher = daemon, bodies, page, RequestBatcher(daemon)

    async def events(self, request: web.Request) -> web.Response:
        mapping = mapping_of(self._daemon, request.headers.get("Aucwatch-Fields"), request.query)
        settings = self._daemon.config.settings
        reading = request.headers.get("Content-Type", ""), mapping, settings

        if seems_single(body := take_small(request, settings.limits.body_bytes)):
            receipt = await self._submit(request, Unparsed(body, reading))
        else:
            async with self._bodies.read(request, settings.limits.body_bytes, body) as body:
                receipt = await self._submit(request, await _events_of(body, reading))
        if not (receipt.accepted or receipt.duplicates or receipt.rejected or receipt.unscored):
            raise Refusal(400, "bad_request", "the body holds no event")
        return _answer(receipt)

    async def kserve(self, request: web.Request) -> web.Response:
        query = {name: value for name, value in request.query.items() if name != "token"}
        async with self._parsed(request, lambda body: parse_reply(self._daemon, body, request.headers, query)) as raw:
            return _answer(await self._submit(request, unless_skipped(self._daemon, raw)))

    async def put_reference(self, request: web.Request) -> web.Response:
        model, config = self._model(request), self._daemon.config
        if not config.settings.of(model).drift.enabled:
            raise Refusal(400, "bad_request", f"the model {model!r} has drift.enabled: false, so it has no reference")
        mapping, content_type = reference_mapping(config.mapping, model), request.headers.get("Content-Type", "")

        def parse(body: bytes) -> tuple[Batch, Receipt]:
            return reference_pairs(
                parse_parts(body, content_type, mapping, config.settings, PART), config.settings, model
            )

        async with self._parsed(request, parse) as (pairs, receipt):
            await asyncio.wrap_future(self._daemon.writer.execute(SetReference(model, pairs, self._daemon.now())))
            return _answer(receipt)

    async def delete_reference(self, request: web.Request) -> web.Response:
        model = self._model(request)
        await asyncio.wrap_future(self._daemon.writer.execute(SetReference(model, None, self._daemon.now())))
        return json_reply({"model": model})

    async def delete_signals(self, request: web.Request) -> web.Response:
        model = self._model(request)
        await asyncio.wrap_future(self._daemon.writer.execute(ClearSignals(model, self._daemon.now())))
        return json_reply({"model": model})

    async def delete_streams(self, request: web.Request) -> web.Response:
        model, version = self._model(request, "version"), request.query.get("version")
        version = version and spell_value(version)
        known = self._daemon.engine.history.snapshot(model).versions.values()
        found = sorted(name for name in known if version in (None, name))
        await self._page.forget(model, version)
        if version is None and self._daemon.reads_from_kafka(model):
            await self.delete_reference(request)  # Or the group's copy would come back.
        return json_reply({"model": model, "deleted_versions": found})

    async def reload(self, _: web.Request) -> web.Response:
        try:
            await asyncio.to_thread(self._daemon.reload)
        except Failure as error:
            return web.Response(status=500, text=f"The config was not reloaded: {error}\n")
        return web.Response(text="The config was reloaded.\n")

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
        async with self._bodies.read(request, self._daemon.config.settings.limits.body_bytes) as body:
            yield parse(body) if len(body) <= SMALL_BODY else await asyncio.to_thread(parse, body)

    def _submit(self, request: web.Request, events: Events) -> Awaitable[Receipt]:
        upload = passes_in(request.headers.get("Aucwatch-Upload"))
        return self._batcher.submit(Write(f"POST {request.path}, line", events, key_of(request), upload))


def mapping_of(daemon: Daemon, fields_header: str | None, query: Mapping[str, str]) -> FieldMapping:
    mapping = FieldMapping() if fields_header == "native" else daemon.config.mapping
    if not query:
        return mapping
    for name in query.keys() - wanted(mapping, daemon.config.settings):
        if name.startswith(NAMING):
            continue
        if meant := get_close_matches(name[:100].lower(), OWN, n=1, cutoff=0.75):
            raise Refusal(400, "bad_request", f"unknown parameter {shown(name)}; did you mean {meant[0]}?")
        # Not refused, or taking a segment out of the config would stop its senders.
        # Nor named, since a URL may hold a secret.
        daemon.recorder.rejections.notice(
            "a parameter in the URL of a write is no field, segment or tag, and is ignored"
        )
    return replace(mapping, fill=mapping.fill | dict(query))


def parse_reply(daemon: Daemon, body: bytes, headers: Mapping[str, str], query: Mapping[str, str]) -> RawBatch | None:
    return parse_inference(body, headers, query, daemon.config.mapping, daemon.config.settings)


def unless_skipped(daemon: Daemon, raw: RawBatch | None) -> list[RawBatch]:
    """A model server's message that has no rows is counted, and its notices are logged."""
    if raw:
        return [raw]
    daemon.skipped_inference_events += 1
    for notice in () if raw is None else raw.notices:
        daemon.recorder.rejections.notice(notice)
    return []


async def _events_of(body: bytes, reading: Reading) -> Events:
    if len(body) > LARGE_BODY:
        return parse_parts(body, *reading, PART)
    if len(body) <= SMALL_BODY:
        return Unparsed(body, reading) if seems_single(body) else [parse_body(body, *reading)]
    # Parse here, where the body is still in the processor's cache, but let other requests in between its parts.
    parsed = []
    for raw in parse_parts(body, *reading, SMALL_BODY, MIB):
        parsed.append(raw)
        await asyncio.sleep(0)
    return parsed


def _answer(receipt: Receipt) -> web.Response:
    return json_reply(receipt, 400 if receipt.rejected and not receipt.accepted and not receipt.duplicates else 200)
