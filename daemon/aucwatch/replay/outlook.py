"""What a replay knows beyond each version's own figures: the model as a whole, what is to come, and the features."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from aucwatch.export.cautions import BLIND
from aucwatch.export.report import Report
from aucwatch.monitor.stream import ALL_VERSIONS
from aucwatch.replay.episodes import stream_name
from aucwatch.replay.terminal import printable


def figure(value: float | None, form: str = ".4f") -> str:
    return "-" if value is None else format(value, form)


def aligned(cells: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(" " * (width - cell_len(cell)) + cell for cell, width in zip(row, widths, strict=True))
        for row in cells
    ]


def outlook_lines(report: Report) -> Iterator[str]:
    for model, versions in Counter(version.model for version in report.versions).items():
        parts = [_whole(report, model)] * (versions > 1) + [_young(report, model), _features(report, model)]
        for lines in filter(None, map(list, parts)):
            yield from (*lines, "")
    if expected := list(_expected(report)):
        yield from (*expected, BLIND, "")


def _table(heading: str, header: list[str], rows: list[list[str]]) -> Iterator[str]:
    if rows:
        yield heading
        yield from (f"  {line}" for line in aligned([header, *rows]))


def _whole(report: Report, model: str) -> Iterator[str]:
    rows = [
        [row.window, f"{row.positives + row.negatives:,}", f"{row.positives:,}", figure(row.auc), figure(row.gini)]
        for row in report.models.windows
        if (row.model, row.segment) == (model, "")
    ]
    heading = f"{stream_name(model, ALL_VERSIONS)}, comparing only pairs of the same version"
    return _table(heading, ["window", "pairs", "positives", "AUC", "Gini"], rows)


def _young(report: Report, model: str) -> Iterator[str]:
    rows = [
        [row.horizon, figure(row.auc), figure(row.reference_auc)]
        for row in report.models.horizons
        if (row.model, row.segment) == (model, "") and row.reference_auc is not None
    ]
    heading = f"{stream_name(model)}: the latest complete cohorts, and the reference at the same age"
    yield from _table(heading, ["horizon", "AUC", "reference"], rows)
    for row in report.models.projections:
        if (row["model"], row["segment"]) == (model, ""):
            yield (
                f"Projected AUC of {stream_name(model)} at maturity, for predictions from {row['from'][:10]} until "
                f"{row['to'][:10]}: {row['auc']:.4f} ({row['auc_lower']:.3f}-{row['auc_upper']:.3f})."
            )


def _features(report: Report, model: str) -> Iterator[str]:
    forms = {"psi": ".3f", "missing": ".1%", "reference_missing": ".1%", "auc": ".3f", "reference_auc": ".3f"}
    rows = [
        [printable(row["feature"]), *(figure(row[key], form) for key, form in forms.items())]
        for row in report.models.features
        if row["model"] == model
    ]
    header = ["feature", "PSI", "missing", "in reference", "own AUC", "in reference"]
    return _table(f"{stream_name(model)}: the features of the latest predictions", header, rows)


def _expected(report: Report) -> Iterator[str]:
    serving = {(version.model, version.name) for version in report.versions if version.serial not in report.superseded}
    for key, status in report.signals.items():
        if status.expected_auc is not None and not key.segment and key[:2] in serving:
            interval = f"{figure(status.expected_auc_lower, '.3f')}-{figure(status.expected_auc_upper, '.3f')}"
            yield f"Expected AUC of the latest scores of {stream_name(*key)}: {status.expected_auc:.4f} ({interval})."
