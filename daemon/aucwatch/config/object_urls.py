"""URLs of object storage, such as `s3://bucket/capture/**`, and the keys that they match."""

import re
from fnmatch import fnmatchcase
from itertools import takewhile

from aucwatch.errors import ConfigError

_SCHEMES = ("s3", "s3a", "gs", "az", "abfs", "abfss")
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+]*)://([^/]*)(.*)", re.DOTALL)
_WILDCARD = re.compile(r"[*?\[]")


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
