"""KServe logger events, and bare responses of model servers."""

import codecs
import json
import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from aucwatch.config.model import FieldMapping, ModelSettings, Settings
from aucwatch.decode.body import gunzip
from aucwatch.decode.fields import is_own
from aucwatch.decode.json.load import load_one
from aucwatch.decode.model_servers.call_ids import call_id
from aucwatch.decode.model_servers.predictions import (
    MOST_VALUES,
    call_columns,
    is_v2_response,
    score_rows,
    settings_of,
    tensor_classes,
    too_many_values,
)
from aucwatch.decode.model_servers.scores import (
    Choice,
    class_in,
    confidence_notices,
    scores_of,
    v1_predictions,
    with_scores_beside,
)
from aucwatch.decode.paths import dig
from aucwatch.decode.raw import Cells, Invalid, RawBatch, listed, shown
from aucwatch.events import Reason

_NOT_FIELDS = ("output", "column", "id_from", "token")
_UNLESS_SEGMENTS = ("predicted", "component")
_OTHER_COMPONENT = (
    "a reply of another component is skipped, since a transformer and its predictor each log the same call. "
    "The predictor's is read; to read the transformer's instead, add ?component=transformer to both loggers"
)
_MAY_HOLD_SCORES = re.compile(rb"[{\[]|-?\d+\.\d")


def parse_inference(
    body: bytes, headers: Mapping[str, str], query: Mapping[str, str], mapping: FieldMapping, settings: Settings
) -> RawBatch | None:
    """One prediction for each row of a response, numbered from 1. None for a message that holds no predictions.

    The query chooses `output`, `column`, `predicted`, `component` and `id_from`. Its other parameters fill absent
    fields. A reply of a component that was not chosen gives a raw batch with no rows and a notice.
    """
    headers = {name.lower(): value for name, value in headers.items()}
    if not headers.get("ce-type", ".response").endswith(".response") or headers.get("ce-component") == "explainer":
        return None
    choices = [*_NOT_FIELDS, *(name for name in _UNLESS_SEGMENTS if is_own(name, settings))]
    chosen = {name: query[name] for name in choices if name in query}
    component = headers.get("ce-component")
    if component in ("predictor", "transformer") and component != chosen.get("component", "predictor"):
        return RawBatch(mapping, notices=[_OTHER_COMPONENT])
    # The logger passes on a compressed reply without its Content-Encoding.
    body = gunzip(body, settings.limits.body_bytes).removeprefix(codecs.BOM_UTF8).lstrip()
    if not _MAY_HOLD_SCORES.match(body):
        return None
    if len(body) > MOST_VALUES and sum(map(body.count, (b",", b"[", b"{"))) > MOST_VALUES:
        raise too_many_values()
    mapping = replace(mapping, fill=mapping.fill | {name: query[name] for name in query if name not in chosen})
    raw = RawBatch(mapping)
    reason = Reason.BAD_SYNTAX
    try:
        response, binary = _split(body)
        response = v1_predictions(response) if isinstance(response, dict) else response
        if not _is_response(response):
            _refuse_scores(response)
            return None
        served = (
            None if "model" in mapping.fill else headers.get("ce-modelid") or headers.get("ce-inferenceservicename")
        )
        shared = {
            "model": response.get("model_name") or served,
            "version": response.get("model_version"),
            "time": headers.get("ce-time"),
        }
        model = settings_of(shared["model"], raw, settings)
        reason = Reason.BAD_SCORE
        columns = _scored_rows(response, binary, chosen, model, raw)
        if not (scores := columns.pop("score")):
            return None
        reason = Reason.LINE_TOO_LONG if len(scores) > settings.limits.line_bytes else Reason.INCOMPLETE
        found = call_id(response, headers, chosen.get("id_from"), raw.notices) or mapping.fill.get("id")
        raw.extend(range(1, len(scores) + 1), call_columns(scores, found, shared, settings) | columns)
    except ValueError as error:
        raw.reject(1, reason, str(error))
    return raw


def _scored_rows(
    response: dict[str, Any], binary: bytes, chosen: Mapping[str, str], model: ModelSettings, raw: RawBatch
) -> dict[str, Cells]:
    output, classes = chosen.get("output"), len(model.classes or ())
    # The config's `predicted` may be meant for plain events, so it counts only where it finds something.
    predicted = chosen.get("predicted") or (
        "predicted" not in model.kept_fields and raw.mapping.fields.get("predicted")
    )
    if is_v2_response(response):
        outputs = response["outputs"]
        rows, output = score_rows(outputs, output, classes, binary), None
        predicted = predicted if any(dig(tensor, "name") == predicted for tensor in outputs) else None
        said = tensor_classes(outputs, predicted or None, binary)
    else:
        rows = _v1_rows(with_scores_beside(response, output, chosen.get("column")), classes)
        said = [dig(row, predicted) for row in rows] if predicted else list(map(class_in, rows))
    scores = scores_of(rows, Choice(output, chosen.get("column"), predicted or None), model)
    if "predicted" in chosen:
        said = said if predicted and len(said) == len(rows) else [None] * len(rows)
        lacking = Invalid(f"?predicted= is {shown(chosen['predicted'])}, but the row has no class there")
        return {"score": scores, "predicted": [lacking if cell is None else cell for cell in said]}
    if predicted and len(said) == len(rows):
        return {"score": scores, "predicted": said}
    raw.notices += confidence_notices(said, scores, model)
    return {"score": scores}


def _is_response(value: Any) -> bool:
    return isinstance(value, dict) and (is_v2_response(value) or value.get("predictions") not in (None, [], {}))


def _refuse_scores(value: Any) -> None:
    """A ValueError if a message of another form seems to hold scores. Health checks and metadata have no fractions."""
    if isinstance(value, list) and any(map(_is_response, value)):
        raise ValueError("the body is an array of responses; send one response in each request")
    if isinstance(value, dict) and value.keys() & {"inputs", "instances", "error"}:
        return
    parts = [value]
    while parts:
        part = parts.pop()
        if isinstance(part, float):
            found = f"has the keys {listed(value)}" if isinstance(value, dict) else "is no JSON object"
            raise ValueError(f'the body {found}; a response has "predictions", or "outputs"')
        parts += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()


def _v1_rows(predictions: Any, classes: int) -> Cells:
    if isinstance(predictions, list):
        return predictions
    cells = predictions.values() if isinstance(predictions, dict) else ()
    if any(isinstance(cell, list) and len(cell) not in (1, classes) for cell in cells):
        raise ValueError(
            '"predictions" is an object of lists, which may be rows or classes; make it a list with one item a row'
        )
    return [predictions]


def _split(body: bytes) -> tuple[Any, bytes]:
    """The JSON value, and any binary tensors behind it. The logger drops the header that gives the boundary."""
    end = len(body)
    if b'"binary_data_size"' in body:
        try:
            _, end = json.JSONDecoder().raw_decode(body.decode("latin-1"))  # One character for each byte.
        except (ValueError, RecursionError):
            raise ValueError("the JSON before the binary tensors is not valid") from None
    return load_one(body[:end]), body[end:]
