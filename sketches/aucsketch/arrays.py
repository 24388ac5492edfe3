"""Short names for the array types that the two packages pass around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Ints = NDArray[np.int64]
Keys = NDArray[np.uint64]
Codes = NDArray[np.integer[Any]]
"""Small numbers from 0, of any width, that stand for the values of a field."""
