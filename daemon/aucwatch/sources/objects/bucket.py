"""The objects that a URL matches, and their bytes. No error that leaves here holds a credential."""

import io
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from obstore.exceptions import PermissionDeniedError, PreconditionError
from obstore.store import from_url

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.config.values import ObjectPattern
from aucwatch.decode import RawBatch, Unreadable, read_file
from aucwatch.decode.lakehouses import TableKeys
from aucwatch.errors import Failure

if TYPE_CHECKING:
    from obstore import GetOptions, ObjectMeta
    from obstore.store import ClientConfig

_READ_AHEAD = 2**21
_SECRET_NAME = re.compile(r"(AWS|AZURE|GOOGLE)_\w*(KEY|SECRET|TOKEN|SAS)\w*", re.IGNORECASE)
_REPLY = re.compile(r"status code: (\d{3}[\w ]*)(?:.*?<Code>(\w+)</Code>)?", re.DOTALL)
_ARCHIVED = re.compile("InvalidObjectState|BlobArchived|BlobBeingRehydrated")
_BAD_KEY = re.compile(r'Path "(.*?)" contained empty path segment|Error parsing Path "(.*?)"')


class Refused(Failure):
    """The server works, but will not give this."""


class Changed(Refused):
    """The object was replaced or deleted after it was listed."""


class Archived(Refused):
    """The object must be restored before it can be read."""


class _NoRanges(Failure):
    """The server sent the whole object, as it may for one with a `Content-Encoding`."""


class StoredObject(NamedTuple):
    modified: float
    key: str
    size: int
    etag: str | None


class Bucket:
    def __init__(self, url: str) -> None:
        """Credentials, the region and the endpoint come from the environment."""
        self._pattern = ObjectPattern(url)
        self.url = self._pattern.bucket
        # Plain HTTP is used only where the endpoint says so.
        options: ClientConfig = {"allow_http": True}
        if url.startswith("gs:"):
            # Or an object with `Content-Encoding: gzip` is unpacked on the way, and comes with no length.
            options["default_headers"] = {"Accept-Encoding": "gzip"}
        with _as_failure(url):
            self._store = from_url(
                self._pattern.bucket,
                client_options=options,
                retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=30)},
            )

    def url_of(self, stored: StoredObject) -> str:
        return f"{self._pattern.bucket}/{stored.key}"

    def listing(self) -> Iterator[StoredObject]:
        """Without empty objects, which some tools leave for folders."""
        pattern, found, tables = self._pattern, False, TableKeys()
        with _as_failure(f"{pattern.bucket}/{pattern.folder}"):
            for page in self._store.list(pattern.folder or None, chunk_size=1000):
                found = True
                read = [_stored(each) for each in page if each["size"] and pattern.matches(each["path"])]
                tables.refuse([each["path"] for each in page], [each.key for each in read])
                yield from read
            if not found and pattern.folder and pattern.matches(pattern.folder):
                with suppress(FileNotFoundError):
                    yield _stored(self._store.head(pattern.folder))

    def raw_batches(
        self, stored: StoredObject, mapping: FieldMapping, settings: Settings, whole: bool = False
    ) -> Iterator[tuple[RawBatch, int]]:
        """Each with the offset reached. `Unreadable` means bad content, and any other `Failure` may pass."""
        name = self.url_of(stored)
        ranges = _Ranges(self._store, stored, name)
        with ExitStack() as held:
            buffered = held.enter_context(io.BufferedReader(ranges, _READ_AHEAD))
            stream: BinaryIO = buffered
            try:
                buffered.peek()
            except _NoRanges:
                with _as_failure(name):
                    ranges.failure, stream = None, held.enter_context(tempfile.TemporaryFile())
                    stream.writelines(self._store.get(stored.key, options=_this_version(stored)).stream(_READ_AHEAD))
                    stream.seek(0)
            try:
                for raw in read_file(stream, name, mapping, settings, whole=whole):
                    yield raw, stream.tell()
            except Unreadable as error:
                # pyarrow reports a failed download as a damaged file.
                raise ranges.failure or error from None


class _Ranges(io.RawIOBase):
    """One version of an object as a file."""

    def __init__(self, store: Any, stored: StoredObject, name: str) -> None:
        self._store, self._stored, self._name = store, stored, name
        self._offset = 0
        self.failure: Failure | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._stored.size)[whence]
        return self._offset

    def readinto(self, buffer: Any) -> int:
        end = min(self._offset + len(buffer), self._stored.size)
        if end <= self._offset:
            return 0
        options = _this_version(self._stored)
        options["range"] = self._offset, end
        try:
            with _as_failure(self._name):
                try:
                    data = memoryview(self._store.get(self._stored.key, options=options).bytes())
                except (PreconditionError, FileNotFoundError):
                    raise Changed(f"{self._name} was replaced or deleted while it was read") from None
        except Failure as failure:
            self.failure = failure
            raise
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)


def _this_version(stored: StoredObject) -> "GetOptions":
    return {"if_match": stored.etag} if stored.etag else {}


def _stored(listed: "ObjectMeta") -> StoredObject:
    return StoredObject(listed["last_modified"].timestamp(), listed["path"], listed["size"], listed["e_tag"])


@contextmanager
def _as_failure(url: str) -> Iterator[None]:
    try:
        yield
    except Failure:
        raise
    except Exception as error:
        kind = Refused if isinstance(error, PermissionDeniedError) else Failure
        kind = Archived if _ARCHIVED.search(str(error)) else _NoRanges if "non-partial" in str(error) else kind
        raise kind(f"cannot read {url}: {_explain(error)}") from None


def _explain(error: Exception) -> str:
    """A refusal's body can repeat the request with its token, so only its codes are shown."""
    if key := _BAD_KEY.search(str(error)):
        return (
            f"the key {key[1] or key[2]!r} has //, /./, /../ or a control character in it, which stops the listing; "
            "move or delete that object, or begin the path with a folder that does not hold it"
        )
    if reply := _REPLY.search(str(error)):
        return "the server answered " + ", ".join(filter(None, reply.groups()))
    text = re.sub(r"\?\S+|(?<=//)[^/\s]+@", "", str(error).partition("\n")[0])
    for name, value in os.environ.items():
        if value and _SECRET_NAME.fullmatch(name):
            text = text.replace(value, "***")
    return text[:500]
