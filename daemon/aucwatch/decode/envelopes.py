"""Records of model servers that may stand among plain events: SageMaker's, and Open Inference Protocol responses."""

import base64
import re
from typing import Any

from aucwatch.config.model import Settings
from aucwatch.decode.draft import Cells, Draft, shown
from aucwatch.decode.fields import dig
from aucwatch.decode.json_load import load_all
from aucwatch.decode.numbers import finite
from aucwatch.decode.predictions import call_columns, classes_of, is_v2_response, score_of, tensor_rows

_CAPTURE_PATH = re.compile(r"(?:^|/)([^/]+)/([^/]+)/\d{4}/\d\d/\d\d/\d\d/[^/]+$")
_SENT_PATH = "aucwatchPath"


def with_path(value: dict[str, Any], name: str) -> dict[str, Any]:
    """A capture record's model and version are in its file's path, so `send` puts that part of the path in it."""
    found = "captureData" in value and _CAPTURE_PATH.search(name)
    return value | {_SENT_PATH: found[0]} if found else value


def unwrap(value: dict[str, Any], name: str, draft: Draft, settings: Settings) -> dict[str, Cells] | None:
    """The columns of a record's events. None if it is no such record, and a ValueError if it is a broken one."""
    if "groundTruthData" in value:
        label = _payload(value["groundTruthData"], "groundTruthData").strip().strip('"')
        return {"label": [label], "id": [dig(value, "eventMetadata.eventId")]}
    if "captureData" in value:
        found = _CAPTURE_PATH.search(sent if isinstance(sent := value.get(_SENT_PATH), str) else name)
        place = dict(zip(("model", "version"), found.groups(), strict=True)) if found else {}
        shared = {field: text for field, text in place.items() if field not in draft.reading.fill}
        shared["time"] = dig(value, "eventMetadata.inferenceTime")
        call_id = dig(value, "eventMetadata.inferenceId") or dig(value, "eventMetadata.eventId")
        classes = classes_of(shared.get("model"), draft, settings)
        rows = _captured_rows(value["captureData"], len(classes))
    elif is_v2_response(value):
        shared = {"model": value.get("model_name"), "version": value.get("model_version")}
        call_id = value.get("id")
        classes = classes_of(shared["model"], draft, settings)
        rows = tensor_rows(value["outputs"], None, len(classes))
    else:
        return None
    if not rows:
        raise ValueError("the response has no rows")
    # The mapping may be meant for plain events, so it counts only where it finds something.
    path = draft.reading.fields.get("score", "")
    picked = (row if (cell := dig(row, path)) is None else cell for row in rows)
    return call_columns([score_of(row, None, None, classes) for row in picked], call_id, shared, settings)


def _payload(part: Any, name: str) -> str:
    data = dig(part, "data")
    if not isinstance(data, str):
        raise ValueError(f"the record has no {name}.data text")
    if dig(part, "encoding") != "BASE64":
        return data
    try:
        return base64.b64decode(data).decode("utf-8-sig")
    except ValueError:
        raise ValueError(f"{name}.data is not UTF-8 text in Base64") from None


def _captured_rows(capture: Any, classes: int) -> Cells:
    text = _payload(dig(capture, "endpointOutput"), "endpointOutput").strip()
    if text.startswith(("{", "[")):
        values = load_all(text.encode(errors="surrogatepass"))
        if len(values) != 1:
            return values
        found = values[0].get("predictions", values) if isinstance(values[0], dict) else values[0]
        if not isinstance(found, list):
            return [found]
        if found is not values[0] or any(isinstance(row, list | dict) for row in found):
            return found
        rows = [found]
    else:
        rows = [[cell.strip(' "[]') for cell in line.split(",")] for line in text.splitlines() if line.strip()]
    return _one_line(rows[0], dig(capture, "endpointInput"), classes) if len(rows) == 1 else rows


def _one_line(cells: Cells, request: Any, classes: int) -> Cells:
    """Containers write both the columns of one row and the scores of many rows as a,b,c."""
    asked = _count_rows(request) if len(cells) > 1 else 1
    if asked == len(cells):
        return cells
    if asked == 1 or len(cells) == classes or abs(sum(finite(cell, "score") for cell in cells) - 1) < 1e-4:
        return [cells]
    raise ValueError(
        f"the output {shown(','.join(map(str, cells)))} may be one row or {len(cells)}; "
        "capture the input as CSV too, or make the model write one row a line"
    )


def _count_rows(request: Any) -> int | None:
    try:
        text = _payload(request, "endpointInput").strip()
    except ValueError:
        return None
    return None if text.startswith(("{", "[")) else len(text.splitlines())
