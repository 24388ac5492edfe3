"""Lists of like values to arrays, several times faster than numpy converts them.

MessagePack writes a float as a tag and 8 bytes, and a small value as one or two bytes. So one call to its encoder
both copies a list into a buffer and shows, by the tags, that every cell has the expected type.
"""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Floats
from aucwatch.decode.raw import Cells

_TAGGED_FLOAT = np.dtype([("tag", "u1"), ("value", ">f8")])
_FLOAT_TAG = 0xCB
_ONE_CHARACTER_TAG = 0xA1
_FEW = 128


def _pack(cells: Cells) -> NDArray[np.uint8]:
    try:
        data = msgspec.msgpack.encode(cells) if len(cells) >= _FEW else b""
    except (OverflowError, UnicodeError, RecursionError):
        data = b""
    return np.frombuffer(data, np.uint8)[3 if len(cells) < 2**16 else 5 :]


def floats(cells: Cells) -> Floats | None:
    """The cells as an array, if they are many and all floats."""
    data = _pack(cells)
    if len(data) != len(cells) * _TAGGED_FLOAT.itemsize:
        return None
    tagged = data.view(_TAGGED_FLOAT)
    return tagged["value"].astype(np.float64) if (tagged["tag"] == _FLOAT_TAG).all() else None


def small_values(cells: Cells) -> tuple[Cells, Any] | None:
    """Distinct values and codes, if the cells are many, and all single characters or all booleans, digits and None."""
    data, tag = _pack(cells), b""
    if len(data) == 2 * len(cells) and (data[::2] == _ONE_CHARACTER_TAG).all():
        data, tag = data[1::2], bytes([_ONE_CHARACTER_TAG])
    if len(data) != len(cells):
        return None
    keys = data.astype(np.intp)
    used = np.bincount(keys) > 0
    values = [msgspec.msgpack.decode(tag + bytes([key])) for key in np.flatnonzero(used).tolist()]
    return values, (np.cumsum(used, dtype=np.int32) - 1)[keys]
