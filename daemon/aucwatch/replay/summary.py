"""The result of a replay, for a person to read."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.cells import cell_len, chop_cells

from aucwatch.export.figures import WindowFigures
from aucwatch.export.report import Report
from aucwatch.replay.episodes import drift_lines, stream_name
from aucwatch.replay.outlook import aligned, outlook_lines
from aucwatch.replay.periods import PeriodFigures
from aucwatch.replay.terminal import counted, printable

WIDTH = 80


def summary(report: Report, rows: Sequence[WindowFigures], span: str) -> str:
    """`span` says what the rows are: `window` or `period`."""
    lines: list[str] = []
    tests = _champion_tests(report)
    for (model, version), own in groupby(rows, key=lambda row: row.stream[:2]):
        lines += [*_wrapped(stream_name(model, version)), *_table(report, list(own), span)]
        lines += [*(piece for row in tests[model, version] for piece in _wrapped(_champion_line(row))), ""]
    notes = [piece for line in footnotes(rows) for piece in _wrapped(line)]
    return "\n".join([*lines, *notes, *[""] * bool(notes), *findings(report)])


def footnotes(rows: Sequence[WindowFigures]) -> Iterator[str]:
    if any(row.figures.get("truncated") for row in rows):
        yield "* The window lost its oldest pairs early, because of limits.window_pairs."
    if any(isinstance(row, PeriodFigures) and not row.complete for row in rows):
        yield "+ Incomplete: some of its labels are still to come, so do not compare it with the complete rows."


def findings(report: Report) -> list[str]:
    """All that follows the tables, as wrapped lines."""
    labels = list(_label_lines(report))
    lines = [*outlook_lines(report), *labels, *[""] * bool(labels), *drift_lines(report), ""]
    return [piece for line in lines for piece in _wrapped(line)]


def table_cells(report: Report, rows: Sequence[WindowFigures], span: str) -> list[list[str]]:
    """A header, and then the rows."""
    by_horizon = any(isinstance(row, PeriodFigures) and row.horizon for row in rows)
    header = [span, *["horizon"] * by_horizon, "pairs", "positives", "AUC", "95% interval", "Gini"]
    return [header, *(_cells(row, binary=row.stream in report.signals) for row in rows)]


def _table(report: Report, rows: Sequence[WindowFigures], span: str) -> Iterator[str]:
    figures = aligned(table_cells(report, rows, span))
    if not any(row.stream.segment for row in rows):
        yield from (f"  {line}" for line in figures)
        return
    names = ["segment", *(printable(row.stream.segment) or "(whole)" for row in rows)]
    room = WIDTH - len(figures[0]) - 4
    width = max((length for length in map(cell_len, names) if length <= room), default=0)
    for index, (name, line) in enumerate(zip(names, figures, strict=True)):
        if index > 1 and name == names[index - 1]:
            name = ""
        elif cell_len(name) > width:
            yield from _wrapped(f"  {name}")
            name = ""
        yield f"  {name}{' ' * (width - cell_len(name))}  {line}"


def _cells(row: WindowFigures, binary: bool) -> list[str]:
    # A multiclass pair is a positive of its own class and a negative of every other.
    figures, names = row.figures, [row.window + "*" * bool(row.figures.get("truncated"))]
    if isinstance(row, PeriodFigures):
        names += [row.horizon] if row.horizon else []
        names[-1] += " " if row.complete else "+"
    return [
        *names,
        f"{figures['positives'] + figures['negatives'] * binary:,.0f}",
        f"{figures['positives']:,.0f}" if binary else "-",
        f"{figures['auc']:.4f}" if "auc" in figures else "-",
        f"{figures['auc_lower']:.3f}-{figures['auc_upper']:.3f}" if "auc_lower" in figures else "-",
        f"{figures['gini']:.4f}" if "gini" in figures else "-",
    ]


def _champion_tests(report: Report) -> dict[tuple[str, str], list[WindowFigures]]:
    """For each challenger, or each of its classes, the window that shares most ids with the champion's."""
    tests: dict[tuple[str, str], list[WindowFigures]] = defaultdict(list)
    for stream, rows in groupby(report.windows, key=lambda row: row.stream):
        compared = [row for row in rows if "champion_shared_ids" in row.figures]
        if compared and (not stream.segment or stream._replace(segment="") not in report.signals):
            widest = max(reversed(compared), key=lambda row: row.figures["champion_shared_ids"])
            tests[stream.model, stream.version].append(widest)
    return tests


def _champion_line(row: WindowFigures) -> str:
    figures = row.figures
    found = [
        f"AUC {figures['champion_auc_difference']:+.4f}" if "champion_auc_difference" in figures else "no test",
        f"p = {figures['champion_p_value']:.3g}" if "champion_p_value" in figures else "",
        counted(int(figures["champion_shared_ids"]), "shared id"),
    ]
    place = ", ".join(filter(None, [row.stream.segment, f"window {row.window}"]))
    return f"  Against the champion ({place}): {', '.join(filter(None, found))}."


def _label_lines(report: Report) -> Iterator[str]:
    versions, totals = report.versions, report.totals
    for count, noun, fate in (
        (sum(v.pending for v in versions), "prediction", "still waiting for a label, or to mature"),
        (sum(v.unlabelled for v in versions), "prediction", "got no label within labels.wait"),
        (sum(v.ignored for v in versions), "prediction", "taken out by an ignored_label"),
        (report.pending_labels, "label", "still waiting for a prediction"),
        (totals.unmatched_labels, "label", "found no prediction within labels.wait"),
        (totals.sampled_out, "event", "left out by labels.sample"),
        (totals.unsegmented, "score", "kept out of a segment by limits.segments"),
    ):
        if count:
            yield f"{counted(count, noun)} {fate}."


def _wrapped(line: str) -> list[str]:
    lines = textwrap.wrap(printable(line), WIDTH, subsequent_indent="    ", break_on_hyphens=False)
    # Some letters are two columns wide.
    return [piece for line in lines for piece in chop_cells(line, WIDTH)] or [""]
