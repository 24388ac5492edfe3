"""References, and the three drift signals of every binary stream. No clock and no I/O.

Nothing in here depends on how events were cut into steps: where one stream bears on another, as when one version
completes the reference that all are judged by, it does so from a given row of the step on.
"""

from aucwatch.signals.records import DriftEvent, ReferenceStatus, SegmentDrop, Signal, StreamStatus
from aucwatch.signals.signals import Signals

__all__ = ["DriftEvent", "ReferenceStatus", "SegmentDrop", "Signal", "Signals", "StreamStatus"]
