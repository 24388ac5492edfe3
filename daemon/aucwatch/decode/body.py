"""The body of an HTTP request."""

import io
from collections.abc import Iterator

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.decode.fields import with_named_fields
from aucwatch.decode.inflate import GZIP_MAGIC, BrokenGzip, inflate
from aucwatch.decode.json.events import JsonEvents
from aucwatch.decode.json.load import event_in
from aucwatch.decode.raw import RawBatch, Unreadable
from aucwatch.decode.reader import TailState
from aucwatch.decode.tail import Tail
from aucwatch.errors import TooLarge

_SMALL_BODY = 4096


def gunzip(body: bytes, limit: int) -> bytes:
    """Inflate a body if it is gzip. Raises `TooLarge` as soon as it passes the limit, and `Unreadable` if broken."""
    if body.startswith(GZIP_MAGIC):
        inflated = io.BytesIO()
        try:
            for part in inflate(io.BytesIO(body).read):
                inflated.write(part)
                if inflated.tell() > limit:
                    break
        except BrokenGzip as error:
            raise Unreadable(f"the gzip data is damaged or cut short: {error}") from None
        body = inflated.getvalue()
    if len(body) > limit:
        raise TooLarge(f"the body is larger than limits.body_bytes ({limit:,} bytes); send it in smaller parts")
    return body


def parse_body(body: bytes, content_type: str, mapping: FieldMapping, settings: Settings) -> RawBatch:
    """Read JSON Lines, a JSON object or array, or CSV. Raises `Unreadable`.

    The body itself shows its format. The content type only decides how to complain about one that has none.
    """
    if seems_single(body) and (raw := parse_singles([body], mapping, settings)):
        return raw
    (raw,) = parse_parts(body, content_type, mapping, settings, len(body))
    return raw


def seems_single(body: bytes) -> bool:
    """Whether it is worth giving to `parse_singles`."""
    return len(body) <= _SMALL_BODY and body.startswith(b"{") and body.find(b"\n", 0, -1) < 0


def parse_singles(bodies: list[bytes], mapping: FieldMapping, settings: Settings) -> RawBatch | None:
    """`parse_body` of many bodies at once, with the nth as line n. None unless each is one plain event."""
    events = JsonEvents(RawBatch(with_named_fields(mapping)), settings)
    events.raw.event_at = lambda line: event_in(bodies[line - 1])
    rows = events.decode_each(bodies) if max(map(len, bodies)) <= settings.limits.line_bytes else []
    return events.raw if rows and events.add_rows(range(1, len(rows) + 1), rows) else None


def parse_parts(
    body: bytes, content_type: str, mapping: FieldMapping, settings: Settings, size: int, after_clean: int = 0
) -> Iterator[RawBatch]:
    """`parse_body`, with a raw batch for about every `size` bytes. `Unreadable` may come after some raw batches.

    Good events are many times quicker to read than bad ones, so a clean part is followed by `after_clean` bytes.
    """
    mapping = with_named_fields(mapping)
    # `curl -d @file` strips the line breaks. JSON survives that, and CSV does not.
    one_line = body.find(b"\n", 0, -1) < 0 and body.find(b"\r", 0, -2) < 0
    if one_line and body.startswith(b"{"):
        yield from _raw_batches(Tail("", mapping, settings, TailState("json_values")), body, size, after_clean)
        return
    tail = Tail(content_type.partition(";")[0], mapping, settings)
    stripped = one_line and not body.endswith((b"\n", b"\r"))
    hint = "the body has no line breaks; with curl, send CSV with --data-binary @FILE, since -d strips them"
    try:
        yield from _raw_batches(tail, body, size, after_clean)
    except Unreadable as error:
        raise Unreadable(f"{hint}. As it is, {error}" if stripped else str(error)) from None
    if stripped and tail.state.format == "csv":
        raise Unreadable(hint)


def _raw_batches(tail: Tail, body: bytes, size: int, after_clean: int) -> Iterator[RawBatch]:
    start, reach = 0, size
    while start + reach < len(body):
        raw, used = tail.feed(body[start : start + reach])
        start, reach = start + used, max(size, 0 if raw.rejections else after_clean) if used else 2 * reach
        yield raw
    yield tail.finish(body[start:])
