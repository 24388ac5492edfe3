"""JSON text to Python values, for the events that need a closer look."""

import json
import re
from typing import Any

import msgspec

_ONLY_PYTHON_READS = re.compile(rb"NaN|Infinity|\\u[dD][89a-fA-F]|(?<!\d)\d{300}|\d[eE]\+?\d{3}")
_lenient = json.JSONDecoder(parse_int=lambda digits: int(digits) if len(digits) < 300 else float(digits))
_strict = msgspec.json.Decoder()


def load_all(text: bytes) -> list[Any]:
    """The JSON values in a text, or a ValueError that says what is wrong with it."""
    try:
        try:
            return _strict.decode_lines(text)
        except msgspec.DecodeError:
            # Python writes NaN and Infinity, which are not JSON. Reading them lets the message name the field.
            if not _ONLY_PYTHON_READS.search(text):
                raise
            return [_lenient.decode(text.decode())]
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    except UnicodeDecodeError:
        raise ValueError("the text is not UTF-8; save or send it as UTF-8") from None
    except (msgspec.DecodeError, json.JSONDecodeError) as error:
        cause = str(error).removeprefix("JSON is malformed: ").replace("Input data was truncated", "it is cut short")
        raise ValueError(f"not valid JSON: {cause}") from None
