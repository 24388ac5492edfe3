"""Rows of figures as CSV."""

import csv
import io
from collections.abc import Iterable

from aucsketch.figures import FIGURES
from aucwatch.config.values import inert
from aucwatch.export.figures import WindowFigures
from aucwatch.replay.periods import PeriodFigures
from aucwatch.replay.terminal import printable

_FIRST = (
    "positives negatives prevalence truncated newest_prediction_timestamp_seconds auc gini reference_auc auc_drift "
    "gini_drift auc_stderr auc_lower auc_upper average_precision ks partial_auc partial_auc_raw brier log_loss "
    "calibration_error tpr fpr precision champion_auc_difference champion_p_value champion_shared_ids auc_weighted "
    "auc_micro auc_ovo missing_classes horizon complete"
)
_COLUMNS = list(dict.fromkeys([*_FIRST.split(), *FIGURES]))
"""Scripts read columns by their place, so a new one goes last. tests/promises/surface.txt holds them to that."""


def as_csv(rows: Iterable[WindowFigures], span: str) -> str:
    """`span` heads the column of windows or periods. An undefined figure is an empty cell."""
    text, columns = io.StringIO(), [name for name in _COLUMNS if name in FIGURES or span == "period"]
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["model", "version", "segment", span, *columns])
    for row in rows:
        cells: dict[str, object] = {**row.figures}
        if isinstance(row, PeriodFigures):
            cells |= {"horizon": row.horizon, "complete": str(row.complete).lower()}
        writer.writerow([*(inert(printable(text)) for text in row.labels.values()), *map(cells.get, columns)])
    return text.getvalue()
