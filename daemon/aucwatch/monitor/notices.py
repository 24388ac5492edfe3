"""Warnings about the input, each said once. They are no part of the stored state."""

import logging
from collections.abc import Callable

_MOST = 1000


class Notices:
    def __init__(self) -> None:
        self.warn: Callable[[str], None] = logging.getLogger(__name__).warning
        self.say: Callable[[str], None] = logging.getLogger(__name__).info
        self.shown: tuple[str, ...] = ()
        """For the report and the page."""
        self._logged: set[str] = set()

    def add(self, text: str) -> None:
        if self.log_once(text):
            self.shown += (text,)

    def log_once(self, text: str) -> bool:
        if is_new := text not in self._logged and len(self._logged) < _MOST:
            self._logged.add(text)
            self.warn(text)
        return is_new
