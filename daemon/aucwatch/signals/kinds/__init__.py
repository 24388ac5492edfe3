"""The signals, one to a file. To add one, implement `protocol.Signal`, list it here and declare its stored state."""

from typing import Any

from aucwatch.signals.kinds.early import EarlySignal
from aucwatch.signals.kinds.expected import ExpectedSignal
from aucwatch.signals.kinds.features import FeaturesSignal
from aucwatch.signals.kinds.level import LevelSignal
from aucwatch.signals.kinds.protocol import Signal
from aucwatch.signals.kinds.scores import ScoresSignal
from aucwatch.signals.kinds.sequential import ModelSequentialSignal, SequentialSignal

_OF_A_VERSION: list[Signal[Any]] = [SequentialSignal(), LevelSignal(), ScoresSignal(), ExpectedSignal()]
_OF_A_MODEL: list[Signal[Any]] = [ModelSequentialSignal(), EarlySignal(), FeaturesSignal()]

SIGNALS = {each.name: each for each in _OF_A_VERSION} | {f"model-{each.name}": each for each in _OF_A_MODEL}
"""By the name that their states are stored under."""


def signals_of(whole_model: bool) -> dict[str, Signal[Any]]:
    return {name: each for name, each in SIGNALS.items() if (each in _OF_A_MODEL) == whole_model}
