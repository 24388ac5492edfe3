"""Exact ranking figures over sliding windows. No I/O and no clock."""

from aucsketch.core import BACKEND
from aucsketch.sliding import SlidingAUC

__all__ = ["BACKEND", "SlidingAUC"]
