"""Joining the columns of drafts, with each source's `set` values in the gaps."""

from aucwatch.decode.draft import Cells, Draft, repeated


def gather(drafts: list[Draft], text_bytes: int) -> dict[str, Cells]:
    if len(drafts) == 1:
        return _filled(drafts[0], text_bytes)
    parts = [(_filled(draft, text_bytes), len(draft.lines)) for draft in drafts]
    columns: dict[str, Cells] = {name: [] for part, _ in parts for name in part}
    for name, cells in columns.items():
        for part, count in parts:
            cells += part.get(name) or [None] * count
    return columns


def _filled(draft: Draft, text_bytes: int) -> dict[str, Cells]:
    if not draft.reading.fill:
        return draft.columns
    columns, count = dict(draft.columns), len(draft.lines)
    for name, value in sorted(draft.reading.fill.items(), key=lambda item: item[0] == "label"):  # After the score.
        values = repeated(value, count, text_bytes)
        if name == "label" and "score" in columns:
            values = [value if score is None or score == "" else None for score in columns["score"]]
        if name in columns:
            values = [new if old is None or old == "" else old for old, new in zip(columns[name], values, strict=True)]
        columns[name] = values
    return columns
