"""Why the ids of labels find no predictions, as far as examples of both show it. The words quote no id."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from uuid import UUID

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_HEX = re.compile(r"(?:0x)?[0-9a-fA-F]{32}")
_FLOAT = re.compile(r"\d(?:\.\d+)?[eE]\d{1,2}")
_GROUPED = re.compile(r"\d{1,3}(?:[,. ']\d{3})+")


def why_unmatched(label_ids: Sequence[str], prediction_ids: Sequence[str]) -> str | None:
    """The cause, for labels that found no prediction and predictions that still wait. None if nothing shows one.

    A few of each may do, even if they are not of the same events; more make it surer.
    """
    labels, predictions = set(label_ids) - set(prediction_ids), set(prediction_ids) - set(label_ids)
    sides = ("labels", labels), ("predictions", predictions)
    if not labels or not predictions:
        return None
    for (changed, these), (_, those) in sides, sides[::-1]:
        if _lost_zeros(these, those):
            return f"The {changed}' ids seem to have lost their leading zeros. Export them as text."
        if any(map(_FLOAT.fullmatch, these)) and all(map(str.isdecimal, those)):
            return f"The {changed}' ids are written as floating-point numbers. Export them as text or integers."
        if all(map(_GROUPED.fullmatch, these)) and all(map(str.isdecimal, those)):
            return f"The {changed}' ids have thousands marks. Export them as text."
        if all(map(_HEX.fullmatch, these)) and all(map(_UUID.fullmatch, those)):
            return f"The {changed}' ids are bare hex, and the others are UUIDs with hyphens, or 16 bytes."
    if _meet(labels, predictions, str.casefold):
        return "The ids of labels and predictions differ in letter case."
    if labels & set(map(_byte_swapped, predictions)):
        return "One side has its UUIDs as bytes in Microsoft's order. Export them as text."
    return None


def _lost_zeros(these: set[str], those: set[str]) -> bool:
    """Those are padded, and these are not: they are the same numbers, or some are shorter than all of those."""
    padded = {each for each in those if each.isdecimal() and each.startswith("0") and len(each) > 1}
    numbers = {each for each in these if each.isdecimal()}
    if not padded or any(each.startswith("0") and len(each) > 1 for each in numbers):
        return False
    widths = set(map(len, those))
    shorter = len(widths) == 1 and numbers == these and min(map(len, these)) < min(widths)
    return shorter or _meet(numbers, padded, lambda each: each.lstrip("0"))


def _meet(these: set[str], those: set[str], form: Callable[[str], str]) -> bool:
    return not set(map(form, these)).isdisjoint(map(form, those))


def _byte_swapped(text: str) -> str:
    with suppress(ValueError):
        return str(UUID(bytes=UUID(text).bytes_le))
    return ""
