"""What a model server answered, as one event for each row."""

import math
import struct
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from aucwatch.config.model import DEFAULT_MODEL, ModelSettings, Settings
from aucwatch.config.spelling import plain
from aucwatch.decode.classes import SCORE_NAMES
from aucwatch.decode.fields import NAMES_KEYS, SERVED
from aucwatch.decode.model_servers.scores import with_names_beside
from aucwatch.decode.paths import dig
from aucwatch.decode.raw import Cells, RawBatch, listed, repeated, shown
from aucwatch.errors import TooLarge

MOST_VALUES = 250_000
"""In one reply. Parsed, a value can take fifty times the room of its text."""

_BINARY_TYPES = {
    "FP16": "e", "FP32": "f", "FP64": "d",
    "INT8": "b", "INT16": "h", "INT32": "i", "INT64": "q",
    "UINT8": "B", "UINT16": "H", "UINT32": "I", "UINT64": "Q",
}  # fmt: skip


def too_many_values() -> TooLarge:
    return TooLarge(f"the reply holds over {MOST_VALUES:,} values; make smaller calls, or ask for the scores alone")


def is_v2_response(value: Mapping[str, Any]) -> bool:
    """Requests and model metadata also have `outputs`, beside their `inputs`, but with no values."""
    outputs = value.get("outputs")
    return isinstance(outputs, list) and any(
        isinstance(output, dict) and ("data" in output or dig(output, "parameters.binary_data_size"))
        for output in outputs
    )


def settings_of(model: Any, raw: RawBatch, settings: Settings) -> ModelSettings:
    return settings.of(model if model and isinstance(model, str) else raw.mapping.fill.get("model", DEFAULT_MODEL))


def tensor_classes(outputs: list[Any], name: str | None, binary: bytes = b"") -> Cells:
    """The predicted classes: the output of that name or, with no name, the only one that holds no fractions."""
    tensors = [output for output in outputs if isinstance(output, dict)]
    if name:
        return tensor_rows(tensors, name, 0, binary)
    whole = [tensor for tensor in tensors if not str(tensor.get("datatype")).startswith("FP")]
    with suppress(ValueError):
        if len(whole) == 1 < len(tensors):
            return tensor_rows(tensors, str(whole[0].get("name")), 0, binary)
    return []


def score_rows(outputs: list[Any], name: str | None, classes: int, binary: bytes = b"") -> Cells:
    """`tensor_rows`, with the names of their classes where another output has a list of them for each row."""
    rows = tensor_rows(outputs, name, classes, binary)
    for key in (*NAMES_KEYS, "label"):
        if key != name and any(dig(tensor, "name") == key and dig(tensor, "data") for tensor in outputs):
            names = tensor_rows(outputs, key, classes)
            return with_names_beside(rows, names) if all(isinstance(each, list) for each in names) else rows
    return rows


def tensor_rows(outputs: list[Any], name: str | None, classes: int, binary: bytes = b"") -> Cells:
    """The rows of the chosen output of an Open Inference Protocol response, or a ValueError."""
    tensors = [output for output in outputs if isinstance(output, dict)]
    chosen = _choose(tensors, name)
    data = chosen.get("data")
    if data is None:
        data = _unpack(tensors, chosen, binary)
    while isinstance(data, list) and data and all(isinstance(part, list) for part in data):
        data = list(chain.from_iterable(data))
    shape = chosen.get("shape")
    if not (isinstance(data, list) and isinstance(shape, list) and _size(shape) == len(data)):
        raise ValueError(f"the data of output {shown(chosen.get('name'))} does not fit its shape")
    if chosen.get("datatype") == "FP32":
        data = list(map(_as_written, data))
    if len(shape) == 1 and len(data) == classes:
        return [data]
    width = math.prod(shape[1:])
    return data if width <= 1 else [data[start : start + width] for start in range(0, len(data), width)]


def _as_written(value: Any) -> Any:
    """A float32 in its fewest digits, so that 0.7 is not 0.699999988 and below a threshold of 0.7."""
    if type(value) is float and abs(value) < 1e38 and float(narrow := np.float32(value)) == value:
        return float(str(narrow))
    return value


def _size(shape: list[Any]) -> int | None:
    sound = len(shape) <= 8 and all(type(size) is int and 0 <= size < 2**40 for size in shape)
    return math.prod(shape) if sound else None


def _choose(tensors: list[dict[str, Any]], name: str | None) -> dict[str, Any]:
    if name:
        choices = [[tensor for tensor in tensors if tensor.get("name") == name]]
    else:
        choices = [
            tensors,
            [tensor for tensor in tensors if plain(str(tensor.get("name"))) in SCORE_NAMES],
            [tensor for tensor in tensors if str(tensor.get("datatype")).startswith("FP")],
        ]
    for found in choices:
        if len(found) == 1:
            return found[0]
    problem = f"there is no one output named {shown(name)}" if name else "it is not clear which output is the score"
    names = listed(tensor.get("name") for tensor in tensors)
    raise ValueError(f"{problem}; the outputs are {names}. Choose with ?output=NAME or, for files, with --score NAME")


def _unpack(tensors: list[dict[str, Any]], chosen: dict[str, Any], binary: bytes) -> Cells:
    """Binary outputs follow the JSON, end to end in the order of their listing."""
    sizes = [dig(tensor, "parameters.binary_data_size") or 0 for tensor in tensors[: tensors.index(chosen) + 1]]
    code = _BINARY_TYPES.get(str(chosen.get("datatype")))
    if code and all(type(size) is int and size >= 0 for size in sizes) and sum(sizes) <= len(binary):
        count, over = divmod(sizes[-1], struct.calcsize(f"<{code}"))
        if count > MOST_VALUES:
            raise too_many_values()
        if not over:
            return list(struct.unpack_from(f"<{count}{code}", binary, sum(sizes[:-1])))
    raise ValueError(f"the binary data of output {shown(chosen.get('name'))} is missing, cut short or not numbers")


def call_columns(scores: Cells, call_id: Any, shared: Mapping[str, Any], settings: Settings) -> dict[str, Cells]:
    """The columns of one call. A single row has the call's id; more rows have ID:0, ID:1 and so on."""
    if len(scores) > settings.limits.line_bytes:
        raise ValueError(f"the response has {len(scores):,} rows, more than limits.line_bytes has bytes")
    if call_id is None or call_id == "":
        raise ValueError("the response has no id, so no label could find it; give the request an id")
    limit = settings.limits.text_bytes
    columns = {name: repeated(cell, len(scores), limit) for name, cell in {**shared, "id": call_id}.items()}
    if len(scores) > 1 and type(call_id) in (str, int) and len(str(call_id)) <= limit:
        columns["id"] = [f"{call_id}:{row}" for row in range(len(scores))]
    return columns | {"score": scores, SERVED: [True] * len(scores)}
