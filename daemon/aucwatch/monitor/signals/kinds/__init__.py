"""The signals, one to a file. To add one, implement `protocol.Signal`, list it here and declare its stored state."""

from typing import Any

from aucwatch.monitor.signals.kinds.early import EarlySignal
from aucwatch.monitor.signals.kinds.expected import ExpectedSignal
from aucwatch.monitor.signals.kinds.features import FeaturesSignal
from aucwatch.monitor.signals.kinds.level import LevelSignal
from aucwatch.monitor.signals.kinds.protocol import Signal
from aucwatch.monitor.signals.kinds.scores import ScoresSignal
from aucwatch.monitor.signals.kinds.sequential import ModelSequentialSignal, SequentialSignal

_OF_A_VERSION: list[Signal[Any]] = [SequentialSignal(), LevelSignal(), ScoresSignal(), ExpectedSignal()]
_OF_A_MODEL: list[Signal[Any]] = [ModelSequentialSignal(), EarlySignal(), FeaturesSignal()]

SIGNALS = {each.name: each for each in _OF_A_VERSION} | {f"model-{each.name}": each for each in _OF_A_MODEL}
"""By the name that their states are stored under."""


def signals_of(whole_model: bool) -> dict[str, Signal[Any]]:
    return {name: each for name, each in SIGNALS.items() if (each in _OF_A_MODEL) == whole_model}
