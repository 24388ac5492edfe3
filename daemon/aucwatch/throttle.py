"""Keep a warning that repeats from flooding the log."""

import math
import time


class Throttle:
    """Each topic is let through once in `seconds`, so that a flood of one hides no other."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._allowed_at: dict[str, float] = {}

    def allows(self, topic: str) -> bool:
        now = time.monotonic()
        if due := now >= self._allowed_at.get(topic, -math.inf) + self.seconds:
            self._allowed_at[topic] = now
        return due

    def forget(self, topic: str) -> None:
        self._allowed_at.pop(topic, None)
