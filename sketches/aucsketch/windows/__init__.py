"""Windows by count and by time, over one log of pairs for each stream."""

from aucsketch.windows.block import BLOCK
from aucsketch.windows.by_count import CountWindow
from aucsketch.windows.by_time import TimeWindow
from aucsketch.windows.corrections import correct
from aucsketch.windows.log import PairLog
from aucsketch.windows.matching import Correction
from aucsketch.windows.window import Cursor, Window, held_pairs

__all__ = ["BLOCK", "Correction", "CountWindow", "Cursor", "PairLog", "TimeWindow", "Window", "correct", "held_pairs"]
