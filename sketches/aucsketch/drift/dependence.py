"""How much neighbouring blocks resemble each other, so that a burst of like pairs is not counted many times."""

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Floats

GROUP = 20
GROUPS = 40
MIN_GROUPS = 10
NEGLIGIBLE = 1.5


class Dependence(Struct):
    """Compares the steps between the means of successive groups of blocks with the variance inside the groups.

    Their ratio is near 1 for independent blocks. A lasting drop makes one large step only, so it hardly moves it.
    """

    factor: float = 1.0
    groups: int = 0
    open_group: bytes = b""
    last_mean: float = 0.0
    recent: bytes = bytes(16 * (GROUPS - 1))
    """Two rows, a column for each recent group: the step to it, and the variance in it."""

    def update(self, auc: Floats) -> Floats:
        """The factor for each block. It rests on earlier blocks alone, as a fair bet must."""
        blocks = np.concatenate([np.frombuffer(self.open_group), auc])
        closed = len(blocks) // GROUP
        self.open_group = blocks[closed * GROUP :].tobytes()
        factors = np.full(closed + 1, self.factor)
        if closed:
            factors[1:] = self._close(blocks[: closed * GROUP].reshape(closed, GROUP))
            self.factor = float(factors[-1])
        return factors.repeat(GROUP)[len(blocks) - len(auc) : len(blocks)]

    def _close(self, groups: Floats) -> Floats:
        mean = _row_sums(groups) / GROUP
        within = _row_sums((groups - mean[:, None]) ** 2) / (GROUP - 1)
        step = GROUP / 2 * (mean - np.concatenate([[self.last_mean], mean[:-1]])) ** 2
        if not self.groups:
            step[0] = within[0] = 0.0
        history = np.concatenate([np.frombuffer(self.recent).reshape(2, -1), [step, within]], axis=1)
        counted = np.arange(len(groups))
        between, inside = _row_sums(history[:, counted[:, None] + np.arange(GROUPS)])
        ratio = between / np.maximum(inside, 1e-6 * GROUPS)
        trusted = (counted + self.groups + 1 >= MIN_GROUPS) & (ratio > NEGLIGIBLE)
        self.groups += len(groups)
        self.last_mean = float(mean[-1])
        self.recent = history[:, len(groups) :].tobytes()
        return np.where(trusted, ratio, 1.0)


def _row_sums(rows: Floats) -> Floats:
    """Left to right. The order of `sum`, and so its last bit, may vary with the number of rows."""
    return rows.cumsum(axis=-1)[..., -1]
