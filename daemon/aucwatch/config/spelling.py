"""The one form in which each kind of text is compared, whichever tool wrote it and in whichever format."""

import math
import re
from unicodedata import normalize
from uuid import UUID

_WHOLE_NUMBER = re.compile(r"([+-]?\d+)[.,]0*")
_GAPS = re.compile(r"[\s_-]+")

# In 1,000 the comma is more likely a thousands mark.
_POINT_ZERO = re.compile(r"(-?\d++)(?:\.0++|,(?!000\Z)0++)", re.ASCII)
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(\.\d++)?(?:Z|\+00(?::00)?)?", re.ASCII)
_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_WHOLE_UUID = re.compile(rf"\{{({_UUID.pattern})\}}|([0-9a-fA-F]{{32}})")
_TRUTHS = frozenset(["True", "TRUE", "False", "FALSE"])
_FORMULA = re.compile(r'="([^"]*+)"')
_BYTEA = re.compile(r"\\x((?:[0-9a-f]{2})++)")

# A letter that is quick to look for, and a pattern that every id with that letter has if its spelling may change.
_ID_SIGNS = [
    (letter, re.compile(pattern))
    for letter, pattern in [
        (" ", r" (?:\n|(?<=\n ))"),
        (".", r"\.0++\n"),
        (",", r",0++\n"),
        (":", r":\d\d:\d\d"),
        ('"', r'\n="'),
        ("{", r"\n\{"),
        ("\\", r"\n\\x"),
    ]
]
_UUID_SIGNS = re.compile(r"-[0-9a-f]{4}-[0-9a-f]{4}-"), re.compile(r"\n[0-9a-f]{32}\n")


def spelling(label: str | float | bool) -> str:
    """`1`, `1.0` and `" 1"` agree, and so do `True` and `"TRUE"`."""
    text = str(label).strip().casefold()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def plain(column: str) -> str:
    """` Model Version` is `model_version`."""
    return _GAPS.sub("_", column.lstrip("\ufeff").strip().casefold())


def spell_value(text: str) -> str:
    """A version, or the value of a segment or a tag. `36.0` is `36` and `True` is `true`, but `1.10` is not `1.1`."""
    text = _tidy(text)
    return text.lower() if text in _TRUTHS else text


def spell_id(text: str) -> str:
    """`1002.0` is `1002`, and a UUID is in lower case. The parts of an id of several fields are spelled one by one."""
    if "|" in text:
        return "|".join(map(spell_id, text.split("|")))
    text = _tidy(text)
    if formula := _FORMULA.fullmatch(text):  # It keeps Excel from dropping the zeros of 007.
        text = _tidy(formula[1])
    if bytea := _BYTEA.fullmatch(text):  # As Postgres writes bytes.
        return spell_bytes(bytes.fromhex(bytea[1]))
    if whole := _WHOLE_UUID.fullmatch(text):
        return (whole[1] or whole[2]).lower()
    return _UUID.sub(lambda found: found[0].lower(), text) if len(text) >= 36 else text


def spell_bytes(data: bytes) -> str:
    return str(UUID(bytes=data)) if len(data) == 16 else data.hex()


def ids_are_spelled(lines: str, longest: float = math.inf) -> bool:
    """A quick look at many ids, one a line and free of control characters. If true, `spell_id` would change none."""
    if not lines.isascii():
        return False
    lines = f"\n{lines}\n"
    if "|" in lines:
        lines = lines.replace("|", "\n")
    if any(letter in lines and sign.search(lines) for letter, sign in _ID_SIGNS):
        return False
    if longest < 32 or not any(letter in lines for letter in "ABCDEF"):
        return True
    lower = lines.lower()
    return not any(sign.search(lower) for sign in _UUID_SIGNS)


def values_are_spelled(texts: list[str]) -> bool:
    """The same for `spell_value`, which but for true and false changes only what `spell_id` does."""
    return _TRUTHS.isdisjoint(texts) and ids_are_spelled("\n".join(texts))


def _tidy(text: str) -> str:
    text = normalize("NFC", text).strip()
    if whole := _POINT_ZERO.fullmatch(text):
        return whole[1]
    if moment := _MOMENT.fullmatch(text):  # A month is a timestamp in one table and a date in the next.
        fraction = (moment[3] or "").rstrip("0").rstrip(".")
        return f"{moment[1]} {moment[2]}{fraction}".removesuffix(" 00:00:00")
    return text
