"""What `aucwatch.replay` returns."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

from msgspec import json

from aucwatch.errors import Failure
from aucwatch.query.answers import answer, pair_tables
from aucwatch.query.pairs import as_dicts
from aucwatch.query.parameters import Given, Kind
from aucwatch.replay.api import ReplayError
from aucwatch.replay.arguments import texts
from aucwatch.replay.job import Job, Outcome, run
from aucwatch.replay.summary import as_text, closing, lead, summary, table_cells
from aucwatch.replay.terminal import printable, said_to

_SHOWN_ROWS = 200
_ENGINE_LOGS = ("aucwatch.monitor.signals", "aucwatch.monitor", "aucwatch.commit")


class ReplayResult:
    """`verdicts`, `windows`, `periods` and `drift` are lists of dicts, as in `aucwatch replay --json`.

    `messages` has what the command would have written to standard error: counts, warnings and rejected rows.
    """

    def __init__(self, job: Job, outcome: Outcome, messages: list[str]) -> None:
        self._job, self._outcome, self._json = job, outcome, outcome.as_json()
        report = self.to_dict()
        self.verdicts: list[dict[str, Any]] = report["verdicts"]
        self.windows: list[dict[str, Any]] = report["windows"]
        self.periods: list[dict[str, Any]] = report.get("periods", [])
        self.drift: list[dict[str, Any]] = report["drift"]
        self.messages = messages

    def to_dict(self) -> dict[str, Any]:
        """All that `aucwatch replay --json` prints."""
        return json.decode(self._json, type=dict[str, Any])

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write the report as one file, which needs no network. It replays the events again, for their timeline."""
        with _as_replay_error():
            self._job.check_outputs(Path(path))
            with collected_messages():
                run(replace(self._job, html=Path(path), openmetrics=None), self._outcome.events)

    def query(self, **filters: Any) -> dict[str, Any]:
        """The answer of `GET /v1/query`, whose parameters are the keywords. Its `rows` make a frame.

        result.query(where={"country": ["DE", "FR"]}, start="2026-03-01", by="week", by_field="device")
        """
        return self._answer("query", filters)

    def slices(self, **filters: Any) -> dict[str, Any]:
        """Where the AUC fell: the answer of `GET /v1/slices`."""
        return self._answer("slices", filters)

    def gate(self, candidate: object, baseline: object, **filters: Any) -> dict[str, Any]:
        """Whether one version may replace another: the answer of `GET /v1/gate`."""
        return self._answer("gate", filters | {"candidate": candidate, "baseline": baseline})

    def pairs(self, **filters: Any) -> list[dict[str, Any]]:
        """The joined rows, as `GET /v1/pairs` gives them."""
        with _as_replay_error():
            tables = pair_tables(self._outcome.view.engine, (), _given(filters))
            return [row for table in tables for row in as_dicts(table)]

    def _answer(self, kind: Kind, filters: Mapping[str, Any]) -> dict[str, Any]:
        with _as_replay_error():
            return answer(self._outcome.view.engine, (), kind, _given(filters))

    def __repr__(self) -> str:
        return "\n".join([*self.messages, "", summary(self._outcome, "to_dict() has the rest.")])

    def _repr_html_(self) -> str:
        report, (rows, span) = self._outcome.report, self._outcome.rows
        shown = sorted(rows, key=lambda row: bool(row.stream.segment))[:_SHOWN_ROWS]
        names = [["model", "version", "segment"], *(row.stream for row in shown)]
        used = [place for place in range(3) if any(each[place] for each in names[1:])]
        head, *body = (
            [*(name[place] for place in used), *cells]
            for name, cells in zip(names, table_cells(report, shown, span), strict=True)
        )
        table = "".join([_row("th", head), *(_row("td", cells) for cells in body)])
        cut = [f"The first {len(shown):,} of {len(rows):,} rows. All are in .{span}s."] * (len(shown) < len(rows))
        notes = as_text([cut, *closing(report, rows)])
        # MathJax would take the text between two dollar signs for a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"{_text(as_text([self.messages, *lead(self._outcome)]))}<table>{table}</table>{_text(notes)}</div>"
        )


@contextmanager
def _as_replay_error() -> Iterator[None]:
    try:
        yield
    except Failure as error:
        raise ReplayError(str(error)) from None


def _given(filters: Mapping[str, Any]) -> Given:
    """`where` may be a dict, in which None means that the field is missing."""
    if isinstance(where := filters.get("where"), Mapping):
        conditions = [
            f"{field}={text}" for field, values in where.items() for text in texts("" if values is None else values)
        ]
        filters = {**filters, "where": conditions}
    return [(name, text) for name, values in filters.items() for text in texts(values)]


def _row(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(printable(cell))}</{tag}>' for cell in cells)}</tr>"


def _text(lines: str) -> str:
    return f'<pre style="white-space:pre-wrap">{escape(lines)}</pre>'


class _Collector(logging.Handler):
    def __init__(self, messages: list[str]) -> None:
        super().__init__(logging.WARNING)
        self._messages, self._thread = messages, threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self._messages.append(printable(f"warning: {record.getMessage()}"))


@contextmanager
def collected_messages() -> Iterator[list[str]]:
    """With a handler of ours in place, Python does not fall back on printing the engine's warnings."""
    messages: list[str] = []
    handler = _Collector(messages)
    with said_to(messages.append), ExitStack() as added:
        for log in map(logging.getLogger, _ENGINE_LOGS):
            log.addHandler(handler)
            added.callback(log.removeHandler, handler)
        yield messages
