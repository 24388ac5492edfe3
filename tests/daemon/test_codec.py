"""Recovery applies what it reads back, so an array must come back as it was, to the width of its cells."""

import numpy as np
import pytest

from aucwatch.codec import dump, load


@pytest.mark.parametrize("count", [0, 1, 2, 300])
@pytest.mark.parametrize("cells", [[0], [1], [1, 0]])
@pytest.mark.parametrize("dtype", ["S4", "?", "i1", "i4", "i8", "u8", "f4", "f8"])
def test_an_array_keeps_its_type_and_its_values(dtype, cells, count):
    array = np.resize(np.array(cells).astype(dtype), count)
    found = load(dump(array), np.ndarray)
    assert (found.dtype, found.tolist()) == (array.dtype, array.tolist())
