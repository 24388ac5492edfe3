"""Cut the output of a captured SageMaker call into rows, with the help of its input.

Containers write both the columns of one row and the scores of many rows as one flat list.
"""

import csv
import io
from collections.abc import Callable
from typing import Any

from aucwatch.decode.classes import named_score
from aucwatch.decode.json.load import load_all
from aucwatch.decode.model_servers.scores import v1_predictions, with_scores_beside
from aucwatch.decode.numbers import finite
from aucwatch.decode.paths import dig
from aucwatch.decode.raw import Cells, shown

_ROW_KEYS = ("instances", "dataframe_records", "dataframe_split.data", "inputs", "data", "features")


def captured_rows(output: str, request: Callable[[], str], path: str, classes: int) -> Cells:
    """The rows, or a ValueError. `path` is the mapping of the score, and `request` gives the input's text."""
    rows, listed = _as_written(output, path)
    if listed and len(rows) > 1 and _is_distribution(rows) and _count_rows(request(), len(rows)) == 1:
        return [rows]
    if len(rows) != 1:
        return rows
    cells = rows[0]
    if isinstance(cells, dict):
        mapped = dig(cells, path)
        if mapped is not None and path.rpartition(".")[2].isdecimal():
            return rows
        cells = named_score(cells) if mapped is None else mapped
    if not isinstance(cells, list) or not cells:
        return rows
    if all(isinstance(cell, list) for cell in cells):
        return cells
    asked = _count_rows(request(), len(cells)) if len(cells) > 1 else 1
    if asked == len(cells) > 1:
        return cells
    if asked == 1 or listed or (asked is None and (len(cells) == classes or _is_distribution(cells))):
        return rows
    values = shown(",".join(map(str, cells)))
    if asked:
        raise ValueError(
            f"the input has {asked:,} rows, but the output {values} has {len(cells):,} values; "
            "make the model write one row a line"
        )
    raise ValueError(
        f"the output {values} may be one row or {len(cells):,}, and no captured input says which; "
        'capture the input, as CSV or as JSON with "instances", or make the model write one row a line'
    )


def _as_written(output: str, path: str) -> tuple[Cells, bool]:
    """The rows that the output seems to have, and whether it lists them as such."""
    if not output.startswith(("{", "[")):
        return [[cell.strip(' "[]') for cell in line.split(",")] for line in output.splitlines() if line.strip()], False
    values = load_all(output.encode(errors="surrogatepass"))
    if len(values) != 1:
        return values, True
    if isinstance(values[0], dict) and not path:
        values = [v1_predictions(values[0])]
    wrapped = isinstance(values[0], dict) and "predictions" in values[0]
    found = with_scores_beside(values[0], path.partition(".")[0]) if wrapped else values[0]
    if isinstance(found, list) and (found is not values[0] or any(isinstance(row, list | dict) for row in found)):
        return found, True
    return [found], False


def _is_distribution(cells: Cells) -> bool:
    try:
        return abs(sum(finite(cell, "score") for cell in cells) - 1) < 1e-4
    except ValueError:
        return False


def _count_rows(request: str, outputs: int) -> int | None:
    """None if the input does not say."""
    try:
        if not request.startswith(("{", "[")):
            return _count_lines(request) or None
        values = load_all(request.encode(errors="surrogatepass"))
    except (ValueError, csv.Error):
        return None
    return len(values) if len(values) > 1 else _count_json(values[0], outputs)


def _count_lines(text: str) -> int:
    lines = [line for line in csv.reader(io.StringIO(text, newline="")) if line]
    header = len(lines) > 1 and all(lines[0]) and not _has_number(lines[0]) and all(map(_has_number, lines[1:]))
    return len(lines) - header


def _has_number(cells: list[str]) -> bool:
    return any(cell.strip(" +-").replace(".", "", 1)[:1].isdecimal() for cell in cells)


def _count_json(value: Any, outputs: int) -> int | None:
    if isinstance(value, dict):
        for key in _ROW_KEYS:
            if isinstance(rows := dig(value, key), list):
                return len(rows) or None if key == "instances" else _count_list(rows, outputs)
        record = not any(isinstance(cell, list | dict) or "\n" in str(cell) for cell in value.values())
        return 1 if record else None
    return _count_list(value, outputs)


def _count_list(rows: list[Any], outputs: int) -> int | None:
    if isinstance(shape := dig(rows, "0.shape"), list):  # Tensors of the Open Inference Protocol.
        return shape[0] if len(shape) > 1 and type(shape[0]) is int and shape[0] > 0 else None
    if rows and any(all(isinstance(row, kind) for row in rows) for kind in (list, dict, str)):
        return len(rows)
    # A flat list is the features of one row, unless it could also be one feature for each output.
    return None if len(rows) in (0, outputs) else 1
