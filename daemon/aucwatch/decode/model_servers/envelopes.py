"""Records of model servers that may stand among plain events: SageMaker's, and Open Inference Protocol responses."""

import base64
import os
import re
from typing import Any

from aucwatch.config.model import Settings
from aucwatch.decode.classes import row_by_class
from aucwatch.decode.fields import SERVED, is_own
from aucwatch.decode.model_servers.predictions import (
    call_columns,
    is_v2_response,
    score_rows,
    settings_of,
    tensor_classes,
)
from aucwatch.decode.model_servers.sagemaker import captured_rows
from aucwatch.decode.model_servers.scores import DIFFERENCE, Choice, class_in, confidence_notices, scores_of
from aucwatch.decode.paths import dig
from aucwatch.decode.raw import Cells, RawBatch

_CAPTURE_PATH = re.compile(r"(?:^|/)([^/]+)/([^/]+)/\d{4}/\d\d/\d\d/\d\d/[^/]+$")
_SENT_PATH = "aucwatchPath"


def with_path(value: dict[str, Any], name: str) -> dict[str, Any]:
    """A capture record's model and version are in its file's path, so `send` puts that part of the path in it."""
    found = "captureData" in value and _place(name)
    return value | {_SENT_PATH: found[0]} if found else value


def unwrap(value: dict[str, Any], name: str, raw: RawBatch, settings: Settings) -> dict[str, Cells] | None:
    """The columns of a record's events. None if it is no such record, and a ValueError if it is a broken one."""
    path = "" if "score" in raw.mapping.further else raw.mapping.fields.get("score", "")
    predicted = raw.mapping.fields.get("predicted") if is_own("predicted", settings) else None
    if "groundTruthData" in value:
        label = _payload(value["groundTruthData"], "groundTruthData").strip().strip('"')
        return {"label": [label], "id": [dig(value, "eventMetadata.eventId")], SERVED: [True]}
    if "captureData" in value:
        found = _CAPTURE_PATH.search(sent) if isinstance(sent := value.get(_SENT_PATH), str) else _place(name)
        place = dict(zip(("model", "version"), found.groups(), strict=True)) if found else {}
        shared = {field: text for field, text in place.items() if field not in raw.mapping.fill}
        shared["time"] = dig(value, "eventMetadata.inferenceTime")
        call_id = dig(value, "eventMetadata.inferenceId") or dig(value, "eventMetadata.eventId")
        model = settings_of(shared.get("model"), raw, settings)
        output = _payload(dig(value, "captureData.endpointOutput"), "endpointOutput").strip()
        request = dig(value, "captureData.endpointInput")
        rows = captured_rows(output, lambda: _request(request), path, len(model.classes or ()))
        said = [dig(row, predicted) for row in rows] if predicted else list(map(class_in, rows))
    elif is_v2_response(value):
        shared = {"model": value.get("model_name"), "version": value.get("model_version")}
        call_id = value.get("id")
        model = settings_of(shared["model"], raw, settings)
        outputs = value["outputs"]
        names = [dig(tensor, "name") for tensor in outputs]
        rows = score_rows(outputs, path if path in names else None, len(model.classes or ()))
        predicted = predicted if predicted in names else None
        said = tensor_classes(outputs, predicted)
    else:
        return None
    if not rows:
        raise ValueError("the response has no rows")
    # The mapping may be meant for plain events, so it counts only where it finds something.
    picked = [row if (cell := dig(row, path)) is None else row_by_class(row, cell) or cell for row in rows]
    scores = scores_of(picked, Choice(column=path if DIFFERENCE.fullmatch(path) else None, predicted=predicted), model)
    columns = call_columns(scores, call_id, shared, settings)
    if predicted and len(said) == len(rows):
        return columns | {"predicted": said}
    raw.notices += (notice for notice in confidence_notices(said, scores, model) if notice not in raw.notices)
    return columns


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


def _place(name: str) -> re.Match[str] | None:
    """A relative path may leave the endpoint and variant out. Other names, as of standard input, are no paths."""
    if not name.startswith("/") and os.path.isfile(name):  # noqa: PTH113 (Path.is_file raises for a long name)
        name = os.path.abspath(name)  # noqa: PTH100 (links keep their names)
    return _CAPTURE_PATH.search(name)


def _request(part: Any) -> str:
    """Empty if the input was not captured, or if its lines are not rows."""
    try:
        text = _payload(part, "endpointInput").strip()
    except ValueError:
        return ""
    kind = str(dig(part, "observedContentType") or "csv").lower()
    by_line = dig(part, "encoding") == "CSV" or "csv" in kind or "libsvm" in kind
    return text if by_line or text.startswith(("{", "[")) or "\n" not in text else ""
