"""The signals, one to a file. To add one, implement `protocol.Signal`, list it here and declare its stored state."""

from typing import Any

from aucwatch.signals.kinds.level import LevelSignal
from aucwatch.signals.kinds.protocol import Signal
from aucwatch.signals.kinds.scores import ScoresSignal
from aucwatch.signals.kinds.sequential import SequentialSignal

SIGNALS: dict[str, Signal[Any]] = {each.name: each for each in (SequentialSignal(), LevelSignal(), ScoresSignal())}
