"""Numbers, durations, sizes, windows, times and addresses as people write them, in a config or in a flag."""

import ipaddress
import math
import re
from datetime import UTC, datetime
from decimal import Decimal
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import takewhile
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from msgspec import Struct

from aucwatch.errors import ConfigError

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MIB = 2**20

_UNITS = {"second": 1.0, "minute": MINUTE, "hour": HOUR, "day": DAY, "week": 7 * DAY}
_SECONDS = {"sec": 1.0, "min": MINUTE} | {
    spelled: seconds for unit, seconds in _UNITS.items() for spelled in (unit[0], unit, f"{unit}s")
}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("b", 1000), ("i", 1024), ("ib", 1024))
}
_LONGEST = 36_500 * DAY
_LARGEST_WINDOW = 10**9

_NUMBER = re.compile(r"[+-]?(\d+(_\d+)*(\.\d*)?|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_AMOUNT = re.compile(r"(\d+(?:_\d+)*(?:\.\d+)?) *([A-Za-z]+) *", re.ASCII)
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>[\w.-]*)):(?P<port>\d{1,5})", re.ASCII)

_PROBE = datetime(2026, 3, 17, 15, 46, 37, tzinfo=UTC)
_SCHEMES = ("s3", "s3a", "gs", "az", "abfs", "abfss")
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+]*)://([^/]*)(.*)", re.DOTALL)
_WILDCARD = re.compile(r"[*?\[]")


class WindowSpec(Struct, frozen=True):
    """The last `pairs` pairs, or the last `seconds`. With neither, everything: the window `all` of `replay`."""

    name: str
    pairs: int | None = None
    seconds: float | None = None


ALL = WindowSpec("all")


def shown(text: str) -> str:
    """A user's text, made safe for a one-line message."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula. In some languages, a semicolon starts a cell too."""
    parts = text.split(";")
    return ";".join(f"'{part}" if part.lstrip(' "\t\r\n').startswith(("=", "+", "-", "@")) else part for part in parts)


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text.strip()))


def parse_number(text: str) -> float:
    if not is_number(text) or not math.isfinite(float(text)):
        raise ConfigError(f"{shown(text)} is not a number; write it like 0.25, with a decimal point")
    return float(text)


def parse_count(text: str) -> int:
    """A whole number, also spelled `10_000` or `1e5`."""
    # `10.000` is ten thousand in much of the world, and ten in the rest.
    if is_number(text) and ("." not in text or "e" in text.lower()):
        value = Decimal(text)
        if 0 <= value < 2**63 and value == int(value):
            return int(value)
    raise ConfigError(f"{shown(text)} is not a count; write a whole number like 10000, 10_000 or 1e4")


def parse_duration(text: str) -> float:
    """Seconds, from `90s`, `1.5h`, `1h30m` or `7 days`. Only zero needs no unit."""
    text = text.strip()
    if text == "0":
        return 0.0
    seconds, end = 0.0, 0
    while (part := _AMOUNT.match(text, end)) and part[2].lower() in _SECONDS:
        if part[2] == "M":
            raise ConfigError(f"{shown(text)} is ambiguous; write minutes as 12m, months in days and millions in full")
        seconds, end = seconds + float(part[1]) * _SECONDS[part[2].lower()], part.end()
    if not text or end < len(text):
        raise ConfigError(f"{shown(text)} is not a duration; write a number and a unit (s, m, h, d or w), like 24h")
    if seconds > _LONGEST:
        raise ConfigError(f"{shown(text)} is too long; the most is {_LONGEST / DAY:.0f}d")
    return seconds


def parse_size(text: str) -> int:
    if is_number(text):
        return parse_count(text)
    amount = _AMOUNT.fullmatch(text.strip())
    if not amount or amount[2].lower() not in _BYTES or float(amount[1]) > 2**60 / _BYTES[amount[2].lower()]:
        raise ConfigError(f"{shown(text)} is not a size; write a number of bytes, or one with a unit, like 32MiB")
    return int(Decimal(amount[1]) * _BYTES[amount[2].lower()])


def parse_span(text: str) -> tuple[int, None] | tuple[None, float]:
    """A stretch of a stream, as (pairs, seconds): a bare number counts pairs, and one with a unit is a duration."""
    try:
        span = (parse_count(text), None) if is_number(text) else (None, parse_duration(text))
    except ConfigError as error:
        raise ConfigError(str(error) if is_number(text) else f"{error}, or a number of pairs, like 10000") from None
    if not any(span):
        # In a YAML list, `10,000` is the two items `10` and `000`.
        raise ConfigError(f"{shown(text)} spans nothing; it must be above zero, with no comma between thousands")
    return span


def parse_window(text: str, allow_all: bool = False) -> WindowSpec:
    """A window, named as it was spelled."""
    text = text.strip()
    if text.lower() == ALL.name:
        if allow_all:
            return ALL
        raise ConfigError("the window 'all' grows without end, so only replay has it; write a count or a duration")
    pairs, seconds = parse_span(text)
    if pairs is not None and not 2 <= pairs <= _LARGEST_WINDOW:
        raise ConfigError(
            f"a window holds from 2 to {_LARGEST_WINDOW} pairs, not {pairs}; write no comma between thousands"
        )
    return WindowSpec(text, pairs, seconds)


def parse_time_format(text: str) -> str:
    if text.lower() == "excel" or text == "%s":
        return text.lower()
    example = 'write it like "%d/%m/%Y %H:%M", or excel'
    try:
        read = datetime.strptime(_PROBE.strftime(text), text)
    except (ValueError, re.error):
        read = None
    if read is None or "%" not in text:
        raise ConfigError(f"{shown(text)} is not a strptime pattern; {example}")
    # A pattern may stop early, but what it reads must be right from the year down: %M for %m skips the month.
    parts, defaults = _PROBE.timetuple()[:6], (1900, 1, 1, 0, 0, 0)
    if read.timetuple()[:6] not in [parts[:count] + defaults[count:] for count in range(1, 7)]:
        misread = f"would read {_PROBE:%Y-%m-%d %H:%M:%S} as {read:%Y-%m-%d %H:%M:%S}"
        raise ConfigError(f"{shown(text)} {misread}; %m is the month and %M the minute; {example}")
    return text


def parse_timezone(text: str) -> str:
    """The zone's name, as the tz database spells it."""
    text = text.strip()
    if text.upper() == "UTC":
        return "UTC"
    try:
        return ZoneInfo(text).key
    except (KeyError, ValueError, OSError):
        zones = {spelled.lower(): zone for zone in available_timezones() for spelled in (zone, zone.split("/")[-1])}
    close = get_close_matches(text[:100].lower(), zones, n=1, cutoff=0.8)
    fix = f"did you mean {zones[close[0]]}?" if close else "write a name such as Europe/Paris or UTC"
    raise ConfigError(f"{shown(text)} is not a time zone; {fix}")


def parse_host(text: str) -> str:
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*\.?", text, re.ASCII):
        raise ConfigError(f"{shown(text)} is not a host's name; write it like aucwatch.example.com, with no port")
    return text.lower().removesuffix(".")


def parse_url(text: str) -> str:
    """Another daemon's address, with no slash at its end. No message repeats it, since it may hold a password."""
    text = text.strip()
    if "@" in text:
        raise ConfigError("the URL cannot hold a user or a password; put a token in token_file")
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or not text.isprintable() or re.search(r"[\s?#]", text):
        raise ConfigError("this is not a daemon's URL; write it like https://aucwatch.example.com:9282")
    return url.geturl().rstrip("/")


def parse_listen(text: str) -> tuple[str, int]:
    """(host, port). With no host, as in `:9282`, every IPv4 interface. Port 0 asks for any free port."""
    address = _ADDRESS.fullmatch(text.strip())
    if not address:
        raise ConfigError(f"{shown(text)} is not HOST:PORT; write it like 127.0.0.1:9282, 0.0.0.0:9282 or [::1]:9282")
    if int(address["port"]) > 65535:
        raise ConfigError(f"there is no port {address['port']}; the highest is 65535")
    if address["ipv6"]:
        try:
            ipaddress.IPv6Address(address["ipv6"])
        except ValueError:
            raise ConfigError(f"{shown(address['ipv6'])} is not an IPv6 address; write it like [::1]:9282") from None
    return address["ipv6"] or address["host"] or "0.0.0.0", int(address["port"])


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


def parse_object_url(text: str) -> str:
    """In one spelling. No message repeats the URL, since it may hold a secret."""
    found = _URL.match(text)
    if not found or found[1].lower() not in _SCHEMES:
        raise ConfigError(f"a URL must start with one of {', '.join(f'{scheme}://' for scheme in _SCHEMES)}")
    if not re.fullmatch(r"[\w.-]+(@[\w.-]+)?", found[2]):
        raise ConfigError("write the URL like s3://bucket/folder/**; credentials and the endpoint are set by variables")
    return "/".join([f"{found[1].lower()}://{found[2]}", *filter(None, found[3].split("/"))])


class ObjectPattern:
    """With no wildcard, a URL names one object, or all at any depth in a folder."""

    def __init__(self, url: str) -> None:
        scheme, _, bucket, *parts = url.split("/")
        self.bucket = f"{scheme}//{bucket}"
        fixed = list(takewhile(lambda part: not _WILDCARD.search(part), parts))
        self.folder = "/".join(fixed)
        """All matches lie in it, or are it."""
        self._parts = parts if len(fixed) < len(parts) else [*parts, "**"]

    def matches(self, key: str) -> bool:
        """Wildcards pass over names that start with `_` or `.`, which Spark gives to its notes and unfinished files."""
        names = key.split("/")
        reached = {0}  # How many names the parts so far can have matched.
        for part in self._parts:
            if part == "**":
                for count, name in enumerate(names):
                    if count in reached and not name.startswith(("_", ".")):
                        reached.add(count + 1)
            else:
                reached = {count + 1 for count in reached if count < len(names) and _fits(names[count], part)}
        return len(names) in reached

    def covers(self, url: str) -> bool:
        return url.startswith(f"{self.bucket}/") and self.matches(url.removeprefix(f"{self.bucket}/"))


def _fits(name: str, part: str) -> bool:
    return fnmatchcase(name, part) and (not name.startswith(("_", ".")) or name[0] == part[0])
