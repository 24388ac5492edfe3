"""The result of a replay, for a person to read."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from rich.cells import cell_len, chop_cells

from aucwatch.export.cautions import fate_of_unlabelled
from aucwatch.export.figures import WindowFigures
from aucwatch.export.report import Report
from aucwatch.export.verdicts import Verdict, spelled
from aucwatch.replay.episodes import drift_line, incident_lines, stream_name, watch_lines
from aucwatch.replay.job import Outcome
from aucwatch.replay.outlook import aligned, outlook_lines
from aucwatch.replay.periods import PeriodFigures
from aucwatch.replay.terminal import counted, printable

WIDTH, SCREEN = 80, 50
_FEW = 3

Block = list[str]


def summary(outcome: Outcome, rest: str | None = None) -> str:
    """The verdicts and incidents, and then the figures. Given `rest`, which says where that is, about one screen."""
    report, (rows, span) = outcome.report, outcome.rows
    blocks = [*lead(outcome), *_tables(report, rows, span), *closing(report, rows)]
    if rest is not None and _length(blocks) > SCREEN:
        blocks = [*_abridged(outcome), _wrapped(f"This is the gist of {_length(blocks):,} lines. {rest}")]
    return as_text(blocks)


def as_text(blocks: Iterable[Block]) -> str:
    return "\n".join("".join(f"{line}\n" for line in block) for block in blocks if block)


def lead(outcome: Outcome) -> list[Block]:
    return [*_verdicts(outcome), _wrapped(drift_line(outcome.report)), *_incidents(outcome.report).values()]


def closing(report: Report, rows: Sequence[WindowFigures]) -> list[Block]:
    """All that follows the tables."""
    watching = list(watch_lines(report))
    signals = _block(["Signals", *watching] if watching else [])
    return [_block(_footnotes(rows)), *_outlook(report), _block(_label_lines(report)), signals]


def _abridged(outcome: Outcome) -> list[Block]:
    """The worst verdict, the open or else latest incident and the main table; and what else there is room for."""
    report, (rows, span), worst = outcome.report, outcome.rows, outcome.validation.subjects[0]
    verdicts, incidents, drift = _verdicts(outcome), _incidents(report), _wrapped(drift_line(report))
    leading = verdicts[:2]  # Several verdicts begin with their tally.
    urgent = sorted(incidents, key=lambda place: (report.incidents[place].ended is not None, -place))
    pressing, others = [incidents[place] for place in urgent[:1]], [incidents[place] for place in urgent[1:]]
    main, weakest, beside = [row for row in rows if not row.stream.segment], [], []
    if span == "window":  # Periods were asked for, so all of those stay.
        name = worst.model, worst.version
        serving = {(each.model, each.name) for each in report.versions if each.serial not in report.superseded}
        main, beside = [r for r in main if r.stream[:2] == name], [r for r in main if r.stream[:2] in serving - {name}]
        weakest = [r for r in rows if r.stream[:2] == name and r.stream.segment and r.window == worst.band_window]
        weakest.sort(key=lambda row: row.figures.get("auc", 1))
    least = _tables(report, main + weakest[:_FEW], span)
    room = SCREEN - 2 - _length([*leading, drift, *pressing, *least])

    def fitting(blocks: Iterable[Block]) -> Iterator[Block]:
        nonlocal room
        for block in blocks:
            if 0 < len(block) < room:
                room -= len(block) + 1
                yield block

    headings = fitting(map(_heading, outcome.validation.verdicts[1:]))
    first = [*leading, *headings, drift, *pressing, *fitting(others)]
    last = list(fitting([*_tables(report, beside, span), *_outlook(report)]))
    chosen = main + weakest[: _FEW + max(room, 0)]
    return [*first, *_tables(report, chosen, span), _block(_footnotes(chosen)), *last]


def _length(blocks: Iterable[Block]) -> int:
    return sum(len(block) + 1 for block in blocks if block)


def _verdicts(outcome: Outcome) -> list[Block]:
    verdicts = outcome.validation.verdicts
    tally = [_wrapped(outcome.validation.tally)] * (len(verdicts) > 1)
    return tally + [_heading(each) + _block(f"  - {text}" for text in each.findings[1:]) for each in verdicts]


def _heading(verdict: Verdict) -> Block:
    rating = spelled(verdict.rating).upper()
    return _wrapped(f"Verdict on {stream_name(verdict.model)}: {rating}. {verdict.findings[0]}")


def _incidents(report: Report) -> dict[int, Block]:
    return {place: _block(incident_lines(place + 1, each)) for place, each in enumerate(report.incidents)}


def _outlook(report: Report) -> list[Block]:
    return [_block(lines) for filled, lines in groupby(outlook_lines(report), key=bool) if filled]


def _tables(report: Report, rows: Sequence[WindowFigures], span: str) -> Iterator[Block]:
    """`span` says what the rows are: `window` or `period`."""
    tests = _champion_tests(report)
    for name, own in groupby(rows, key=lambda row: row.stream[:2]):
        table = _table(report, list(own), span)
        yield [*_wrapped(stream_name(*name)), *table, *_block(map(_champion_line, tests[name]))]


def _footnotes(rows: Sequence[WindowFigures]) -> Iterator[str]:
    if any(row.figures.get("truncated") for row in rows):
        yield "* The window lost its oldest pairs early, because of limits.window_pairs."
    if any(isinstance(row, PeriodFigures) and not row.complete for row in rows):
        yield "+ Incomplete: the data ends before the period does, or before its labels are due. Do not compare it."


def table_cells(report: Report, rows: Sequence[WindowFigures], span: str) -> list[list[str]]:
    """A header, and then the rows."""
    by_horizon = any(isinstance(row, PeriodFigures) and row.horizon for row in rows)
    header = [span, *["horizon"] * by_horizon, "pairs", "positives", "AUC", "95% interval", "Gini"]
    cells = [header, *(_cells(row, binary=row.stream in report.signals) for row in rows)]
    if any("grouped_auc" in row.figures for row in rows):
        grouped = (f"{row.figures['grouped_auc']:.4f}" if "grouped_auc" in row.figures else "-" for row in rows)
        cells = [[*line, cell] for line, cell in zip(cells, ["grouped", *grouped], strict=True)]
    return cells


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
    versions, totals, unlabelled = report.versions, report.totals, Counter[str]()
    for version in versions:
        unlabelled[fate_of_unlabelled(report.settings.of(version.model))] += version.unlabelled
    for count, noun, fate in (
        (sum(v.pending for v in versions), "prediction", "still waiting for a label, or to mature"),
        *((count, "prediction", f"{fate}") for fate, count in unlabelled.items()),
        (sum(v.ignored for v in versions), "prediction", "taken out by an ignored_label"),
        (report.pending_labels, "label", "still waiting for a prediction"),
        (totals.unmatched_labels, "label", "found no prediction"),
        (totals.sampled_out, "event", "left out by labels.sample"),
        (totals.unsegmented, "score", "kept out of a segment by limits.segments"),
    ):
        if count:
            yield f"{counted(count, noun)} {fate}."


def _block(lines: Iterable[str]) -> Block:
    return [piece for line in lines for piece in _wrapped(line)]


def _wrapped(line: str) -> list[str]:
    lines = textwrap.wrap(printable(line), WIDTH, subsequent_indent="    ", break_on_hyphens=False)
    # Some letters are two columns wide.
    return [piece for line in lines for piece in chop_cells(line, WIDTH)] or [""]
