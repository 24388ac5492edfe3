"""Joining the columns of raw batches, with each source's `set` values in the gaps."""

from aucwatch.decode.raw import Cells, RawBatch, repeated


def gather(raw_batches: list[RawBatch], text_bytes: int) -> dict[str, Cells]:
    if len(raw_batches) == 1:
        return _filled(raw_batches[0], text_bytes)
    parts = [(_filled(raw, text_bytes), len(raw.lines)) for raw in raw_batches]
    columns: dict[str, Cells] = {name: [] for part, _ in parts for name in part}
    for name, cells in columns.items():
        for part, count in parts:
            cells += part.get(name) or [None] * count
    return columns


def _filled(raw: RawBatch, text_bytes: int) -> dict[str, Cells]:
    if not raw.mapping.fill:
        return raw.columns
    columns, count = dict(raw.columns), len(raw.lines)
    for name, value in sorted(raw.mapping.fill.items(), key=lambda item: item[0] == "label"):  # After the score.
        values = repeated(value, count, text_bytes)
        if name == "label" and "score" in columns:
            values = [value if score is None or score == "" else None for score in columns["score"]]
        if name in columns:
            values = [new if old is None or old == "" else old for old, new in zip(columns[name], values, strict=True)]
        columns[name] = values
    return columns
