import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Floats, Ints

def pick(pages: list[bytes], rows: Ints) -> list[bytes]: ...
def plain_predictions(cells: list[bytes]) -> tuple[NDArray[np.object_], Floats, Ints]: ...
