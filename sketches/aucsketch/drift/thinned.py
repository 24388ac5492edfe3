"""A bounded, evenly spread sample of a sequence whose length is not known beforehand."""

from typing import Any

import numpy as np
from msgspec import Struct, field
from numpy.typing import DTypeLike, NDArray


class Thinned(Struct):
    """Keeps every row up to `limit`; after that every second, then every fourth, and so on, starting at the first."""

    limit: int
    seen: int = 0
    stride: int = 1
    packed: bytearray = field(default_factory=bytearray)

    def extend(self, rows: NDArray[Any]) -> None:
        self.packed += rows[-self.seen % self.stride :: self.stride].tobytes()
        self.seen += len(rows)
        while len(self.packed) > self.limit * rows.itemsize:
            self.packed = bytearray(self.rows(rows.dtype)[::2].tobytes())
            self.stride *= 2

    def rows(self, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        return np.frombuffer(bytes(self.packed), dtype)
