"""The answers to questions as tables: for a person to read, and in Parquet."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from msgspec import json

from aucwatch.errors import Failure
from aucwatch.replay.outlook import aligned
from aucwatch.replay.terminal import printable

Answer = dict[str, Any]

_ROW_GROUP_BYTES = 8 * 2**20
_LACKS = {"immature": "immature", "sampled": "sampled", "before_history": "partly before the history"}


def _figure(value: float | None, form: str = ".4f") -> str:
    return "-" if value is None else format(value, form)


def _value(text: str | None) -> str:
    return "(none)" if text is None else text


def _text(cells: Sequence[Sequence[str]], *lines: str) -> str:
    table = [line.rstrip() for line in aligned([list(map(printable, row)) for row in cells])] if len(cells) > 1 else []
    return "\n".join([*table, *[""] * bool(table and lines), *map(printable, lines), ""])


def _extras(rows: Sequence[Answer]) -> dict[str, str]:
    """The headings of the figures that only some models have."""
    headings = {"grouped_auc": "grouped AUC", "calibration_ratio": "predicted/observed"}
    return {key: heading for key, heading in headings.items() if any(row[key] is not None for row in rows)}


def _pairs(row: Answer) -> list[str]:
    """A multiclass pair is a positive of its own class and a negative of every other."""
    binary = row.get("missing_classes") is None
    return [f"{row['positives'] + row['negatives'] * binary:,}", f"{row['positives']:,}" if binary else "-"]


def _query_table(answer: Answer) -> str:
    rows, extras = answer["rows"], _extras(answer["rows"])
    dated, fields = any("period" in row for row in rows), list(rows[0].get("where", ())) if rows else []
    cells = [[*["period"] * dated, *fields, "pairs", "positives", "AUC", "95% interval", "Gini", *extras.values(), ""]]
    for row in rows:
        interval = "-" if row["auc_lower"] is None else f"{row['auc_lower']:.4f} to {row['auc_upper']:.4f}"
        cells.append(
            [
                *[row.get("period")] * dated,
                *(_value(row["where"][name]) for name in fields),
                *_pairs(row),
                _figure(row["auc"]),
                interval,
                *(_figure(row[key]) for key in ("gini", *extras)),
                ", ".join(_LACKS.get(why, why) for why in row["incomplete"]),
            ]
        )
    return _text(cells, *answer["notes"])


def _slices_table(answer: Answer) -> str:
    cells = [["slice", "pairs", "AUC", "reference", "share of the fall"]]
    for each in answer["slices"]:
        name = " and ".join(f"{field}={_value(value)}" for field, value in each["where"].items())
        aucs = _figure(each["auc"]), _figure(each["reference_auc"])
        cells.append([name, f"{each['pairs']:,}", *aucs, _figure(each["share_of_drop"], ".0%")])
    now, before = answer["auc"], answer["reference_auc"]
    whole = [] if now is None or before is None else [f"As a whole, the AUC went from {before:.4f} to {now:.4f}."]
    return _text(cells, answer["summary"], *whole, *answer["notes"])


def _gate_table(answer: Answer) -> str:
    sides = {side: answer[side] for side in ("candidate", "baseline")}
    extras = _extras(list(sides.values()))
    cells = [["", "version", "positives", "negatives", "AUC", *extras.values()]]
    for side, own in sides.items():
        counts = f"{own['positives']:,}", f"{own['negatives']:,}"
        cells.append([side, own["version"], *counts, *(_figure(own[key]) for key in ("auc", *extras))])
    span = f", scored from {answer['start']} to {answer['end']}" * bool(answer["start"])
    basis = f"Compared on {'the same ids' if answer['paired'] else 'split traffic'}{span}."
    return _text(cells, basis, *answer["notes"], f"{answer['verdict'].upper()}: {answer['reason']}")


TABLES: dict[str, Callable[[Answer], str]] = {"query": _query_table, "slices": _slices_table, "gate": _gate_table}


def pairs_table(lines: bytes) -> str:
    rows = json.Decoder(Answer).decode_lines(lines)
    if not rows:
        return "No pair matches.\n"
    return _text([list(rows[0]), *(["-" if cell is None else str(cell) for cell in row.values()] for row in rows)])


def as_parquet(ask: Callable[[], Iterable[bytes]]) -> Iterator[bytes]:
    """From JSON Lines, a row group at a time."""
    try:
        import pyarrow as arrow
        from pyarrow import json as arrow_json
        from pyarrow import parquet
    except ImportError:
        raise Failure("Parquet needs pyarrow: pip install 'aucwatch[parquet]'") from None

    def schema_of(row: Answer) -> Any:
        classes, time = isinstance(row.get("score"), list), arrow.timestamp("us", "UTC")
        types = {"id": arrow.string(), "version": arrow.string(), "time": time}
        types["score"] = arrow.list_(arrow.float64()) if classes else arrow.float64()
        types |= {"label": arrow.string() if classes else arrow.int64(), "label_time": time, "weight": arrow.float64()}
        return arrow.schema(types | {name: arrow.string() for name in row if name not in types})

    sink, writer = io.BytesIO(), None
    for lines in _whole_lines(ask()):
        writer = writer or parquet.ParquetWriter(sink, schema_of(json.decode(lines[: lines.index(b"\n")])))
        writer.write_table(
            arrow_json.read_json(io.BytesIO(lines), parse_options=arrow_json.ParseOptions(writer.schema))
        )
        yield sink.getvalue()
        sink.seek(sink.truncate(0))
    (writer or parquet.ParquetWriter(sink, schema_of({}))).close()
    yield sink.getvalue()


def _whole_lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    held = bytearray()
    for piece in pieces:
        held += piece
        if len(held) >= _ROW_GROUP_BYTES and (end := held.rfind(b"\n") + 1):
            yield bytes(held[:end])
            del held[:end]
    if held:
        yield bytes(held)
