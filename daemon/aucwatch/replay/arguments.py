"""Python values as the inputs and flags that the command takes."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from aucwatch.config.model import FieldMapping, Horizon, Settings
from aucwatch.decode import RawBatch, Unreadable
from aucwatch.decode.frames import read_frame
from aucwatch.errors import ConfigError
from aucwatch.replay.inputs import Input, distinct_inputs, find_inputs
from aucwatch.replay.terminal import Bar


@dataclass(frozen=True, eq=False)
class _FrameInput(Input):
    frame: object
    title: str

    @property
    def name(self) -> str:
        return self.title

    @property
    def can_reread(self) -> bool:
        """An Arrow stream can be read only once."""
        return hasattr(self.frame, "__len__") or hasattr(self.frame, "lazy")

    def place(self, line: int) -> str:
        return f"{self.name}, row {line}"

    def raw_batches(
        self, mapping: FieldMapping, settings: Settings, bar: Bar, whole: bool = False
    ) -> Iterator[RawBatch]:
        try:
            yield from read_frame(self.frame, mapping, settings)
        except Unreadable as error:
            raise Unreadable(f"{self.name}: {error}") from None


def _frame_input(frame: object, title: str) -> Input:
    # The made-up inode tells it from the other inputs.
    return _FrameInput(None, os.stat_result((0, id(frame), -2, 1, 0, 0, 0, 0, 0, 0)), frame, title)


def inputs(given: object) -> list[Input]:
    parts = list(given) if isinstance(given, list | tuple) else [given]
    if not parts:
        raise ConfigError("the list of frames is empty")
    found = []
    for number, part in enumerate(parts, 1):
        if isinstance(part, str | os.PathLike):
            found += find_inputs([os.fspath(part)])
        else:
            # Names break ties in time, so they must sort as the list does.
            title = f"frame {number:0{len(str(len(parts)))}}" if len(parts) > 1 else "the frame"
            found.append(_frame_input(part, title))
    return distinct_inputs(found)


def reference(given: object) -> Path | Input | None:
    if isinstance(given, str | os.PathLike):
        return Path(given)
    return None if given is None else _frame_input(given, "the reference frame")


def text(value: object) -> str:
    return Horizon.of(value.total_seconds()).name if isinstance(value, timedelta) else str(value)


def texts(values: object) -> list[str]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(map(text, values))
    return [] if values is None else [text(values)]
