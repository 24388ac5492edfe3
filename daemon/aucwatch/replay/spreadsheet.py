"""Rows of figures as CSV."""

import csv
import io
from collections.abc import Iterable

from aucsketch.figures import FIGURES
from aucwatch.export.figures import WindowFigures
from aucwatch.replay.periods import PeriodFigures
from aucwatch.terminal.output import printable


def as_csv(rows: Iterable[WindowFigures], span: str) -> str:
    """`span` heads the column of windows or periods. An undefined figure is an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["model", "version", "segment", span, *FIGURES, *["horizon", "complete"] * (span == "period")])
    for row in rows:
        age = [row.horizon, str(row.complete).lower()] if isinstance(row, PeriodFigures) else []
        writer.writerow([*map(_inert, row.labels.values()), *map(row.figures.get, FIGURES), *age])
    return text.getvalue()


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula. In some languages, a semicolon starts a cell too."""
    parts = printable(text).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(("=", "+", "-", "@")) else part for part in parts)
