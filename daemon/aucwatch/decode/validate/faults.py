"""Which rows of a batch are rejected, and why. A row's first fault stands."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aucsketch.arrays import Flags, Ints
from aucwatch.config.model import ModelSettings
from aucwatch.decode.raw import EXPLAINED, unexplained
from aucwatch.events import Reason, Rejection

Explain = Callable[[int], str]
Groups = list[tuple[ModelSettings, Flags]]
"""The rows of a batch that each model's settings apply to."""


class Faults:
    def __init__(self, rows: int) -> None:
        self.cause = np.zeros(rows, np.int32)
        """0 for a good row, else a place in `causes`, counted from 1."""
        # Messages are made last, and only for the rows that get one.
        self.causes: list[tuple[Reason, Explain]] = []

    def add(self, rows: Flags, reason: Reason, explain: Explain) -> None:
        if np.count_nonzero(rows):
            self.causes.append((reason, explain))
            self.cause[rows & (self.cause == 0)] = len(self.causes)

    def rejections(self, lines: Ints, start: int, stop: int) -> list[Rejection]:
        rows = np.flatnonzero(self.cause[start:stop]) + start
        found = []
        for row in rows[:EXPLAINED].tolist():
            reason, explain = self.causes[self.cause[row] - 1]
            found.append(Rejection(int(lines[row]), reason, explain(row)))
        if len(rest := rows[EXPLAINED:]):
            for (reason, _), count in zip(self.causes, np.bincount(self.cause[rest])[1:].tolist(), strict=False):
                found += [unexplained(int(lines[rest[0]]), reason)] * count
        return found


def attempt(cells: Sequence[Any], parse: Callable[[Any], Any]) -> tuple[list[Any], Flags]:
    """Parse cells one by one. Those that are absent or raise a ValueError give None, and the latter are flagged."""
    values: list[Any] = []
    failed = bytearray(len(cells))
    texts: dict[str, tuple[Any, bool]] = {"": (None, False)}  # Odd texts tend to repeat.
    for row, cell in enumerate(cells):
        is_text = type(cell) is str
        outcome = texts.get(cell) if is_text else None
        if outcome is None:
            try:
                outcome = None if cell is None else parse(cell), False
            except ValueError:
                outcome = None, True
            if is_text and len(texts) < 2**14:
                texts[cell] = outcome
        value, failed[row] = outcome
        values.append(value)
    return values, np.frombuffer(failed, np.bool_)


def complaint(cells: Sequence[Any], parse: Callable[[Any], Any]) -> Explain:
    """Explains a row that `attempt` flagged, by parsing it again."""

    def explain(row: int) -> str:
        try:
            parse(cells[row])
        except ValueError as error:
            return str(error)
        raise AssertionError(f"row {row} has no fault")

    return explain
