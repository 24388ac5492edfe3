"""KServe logger events, and bare responses of model servers."""

import codecs
import json
import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.decode.body import gunzip
from aucwatch.decode.fields import dig
from aucwatch.decode.json.load import load_one
from aucwatch.decode.model_servers.predictions import (
    MOST_VALUES,
    call_columns,
    classes_of,
    is_v2_response,
    score_of,
    tensor_rows,
    too_many_values,
)
from aucwatch.decode.raw import Cells, RawBatch, listed, shown
from aucwatch.events import Reason

_NOT_FIELDS = ("output", "column", "id_from", "token")
_MAY_HOLD_SCORES = re.compile(rb"[{\[]|-?\d+\.\d")


def parse_inference(
    body: bytes, headers: Mapping[str, str], query: Mapping[str, str], mapping: FieldMapping, settings: Settings
) -> RawBatch | None:
    """One prediction for each row of a response, numbered from 1. None for a message that holds no predictions.

    The query chooses `output`, `column` and `id_from`. Its other parameters fill absent fields.
    """
    headers = {name.lower(): value for name, value in headers.items()}
    if not headers.get("ce-type", ".response").endswith(".response") or headers.get("ce-component") == "explainer":
        return None
    # The logger passes on a compressed reply without its Content-Encoding.
    body = gunzip(body, settings.limits.body_bytes).removeprefix(codecs.BOM_UTF8).lstrip()
    if not _MAY_HOLD_SCORES.match(body):
        return None
    if len(body) > MOST_VALUES and sum(map(body.count, (b",", b"[", b"{"))) > MOST_VALUES:
        raise too_many_values()
    mapping = replace(mapping, fill=mapping.fill | {name: query[name] for name in query if name not in _NOT_FIELDS})
    raw = RawBatch(mapping)
    reason = Reason.BAD_SYNTAX
    try:
        response, binary = _split(body)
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
        classes = classes_of(shared["model"], raw, settings)
        reason = Reason.BAD_SCORE
        output = query.get("output")
        if is_v2_response(response):
            rows, output = tensor_rows(response["outputs"], output, len(classes), binary), None
        else:
            rows = _v1_rows(response["predictions"], len(classes))
        if not rows:
            return None
        scores = [score_of(row, output, query.get("column"), classes) for row in rows]
        reason = Reason.LINE_TOO_LONG if len(rows) > settings.limits.line_bytes else Reason.INCOMPLETE
        call_id = _call_id(response, headers, query.get("id_from")) or mapping.fill.get("id")
        raw.extend(range(1, len(scores) + 1), call_columns(scores, call_id, shared, settings))
    except ValueError as error:
        raw.reject(1, reason, str(error))
    return raw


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
            raise ValueError(f'the body {found}; a response has "predictions", or "outputs" with tensors')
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


def _call_id(response: dict[str, Any], headers: dict[str, str], source: str | None) -> Any:
    passed = _passed_headers(headers.get("ce-metadata", "{}"))
    in_body = str(found) if type(found := response.get("id")) is int else found
    if not source:
        return in_body or passed.get("x-request-id") or headers.get("ce-id") or headers.get("x-request-id")
    found = in_body if source == "body" else passed.get(source.lower()) or headers.get(source.lower())
    if not found:
        hint = "" if source == "body" else "; list a header under the logger's metadataHeaders, spelled like X-Order-Id"
        raise ValueError(f"id_from is {shown(source)}, but the response has no id there{hint}")
    return found


def _passed_headers(metadata: str) -> dict[str, Any]:
    try:
        passed = load_one(metadata.encode())
    except ValueError:
        return {}
    return {name.lower(): dig(values, "0") for name, values in passed.items()} if isinstance(passed, dict) else {}
