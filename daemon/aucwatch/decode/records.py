"""Kafka records."""

from collections.abc import Sequence

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.decode.json.events import JsonEvents
from aucwatch.decode.json.load import event_in, load_all
from aucwatch.decode.raw import RawBatch
from aucwatch.events import Reason

TOMBSTONES = "Kafka records with no value (tombstones) hold no event, and are skipped; they take no label back"
_GROUP = 256


def parse_records(
    values: Sequence[bytes],
    times: Sequence[float | None],
    lines: Sequence[int],
    mapping: FieldMapping,
    settings: Settings,
) -> RawBatch:
    """Each value holds JSON events or an Open Inference Protocol response, and lends them its time and its line.

    An empty value is a tombstone, which is only counted.
    """
    raw = RawBatch(mapping, event_at=lambda line: event_in(_unframed(values[lines.index(line)])))
    events = JsonEvents(raw, settings)
    limit = settings.limits.line_bytes
    text = b"\n".join([*values, b""])
    end, scanned, columns = events.scan(text)
    if end == len(text) and scanned == len(values):
        raw.extend(lines, columns)
        raw.default_times = list(times)
        return raw
    default_times: list[float | None] = []
    raw.default_times = default_times
    for start in range(0, len(values), _GROUP):
        group = slice(start, start + _GROUP)
        texts = values[group]
        if texts[0].startswith(b"\0"):
            texts = list(map(_unframed, texts))
        rows = events.decode_each(texts) if max(map(len, texts)) <= limit else []
        if rows and events.add_rows(lines[group], rows):
            default_times += times[group]
            continue
        for value, time, line in zip(texts, times[group], lines[group], strict=True):
            _add_record(events, _unframed(value), line, limit)
            default_times += [time] * (len(raw.lines) - len(default_times))
    return raw


def _unframed(value: bytes) -> bytes:
    """A Schema Registry puts a zero byte and the schema's id, in four more, before the JSON."""
    return value[5:] if value.startswith(b"\0") and value[5:6] in (b"{", b"[") else value


def _add_record(events: JsonEvents, value: bytes, line: int, limit: int) -> None:
    if not value:
        if TOMBSTONES not in events.raw.notices:
            events.raw.notices.append(TOMBSTONES)
        return
    if not value.lstrip().startswith((b"{", b"[", b'"{')):
        message = "the record is not JSON; protobuf and Avro are not read" if value.strip() else "the record is empty"
        events.raw.reject(line, Reason.BAD_SYNTAX, message)
        return
    for text in [value] if b"\n" not in value or _is_one_text(value, limit) else value.splitlines():
        if len(text) > limit:
            events.raw.reject_long(line, limit)
        else:
            events.add_text(line, text)


def _is_one_text(value: bytes, limit: int) -> bool:
    """If not, the record is taken for JSON Lines, so that a bad line is rejected alone."""
    if b"\n{" not in value:
        return True
    try:
        return len(value) <= limit and bool(load_all(value))
    except ValueError:
        return False
