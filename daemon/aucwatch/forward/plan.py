"""What a forwarder needs of the config, and how it gets that from `aucwatch run`."""

import os
import sys
from pathlib import Path
from typing import NoReturn

import msgspec

from aucwatch.client._credentials import Credentials
from aucwatch.client._post import Endpoint
from aucwatch.errors import ConfigError
from aucwatch.service.guards import Access
from aucwatch.web.envelope import PATH

_REPLY_SECONDS = 60.0


class Plan(msgspec.Struct, frozen=True):
    """It goes on a command line, so it names files and holds no secret."""

    release: str
    listen: tuple[str, int]
    state_dir: Path
    access: Access
    log_format: str
    body_bytes: int
    url: str
    spool_bytes: int
    token_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def endpoint(self) -> Endpoint:
        token = None if self.token_file else os.environ.get("AUCWATCH_TOKEN")
        try:
            credentials = Credentials(token, self.token_file, self.ca_file, self.cert_file, self.key_file)
            return Endpoint(self.url, credentials, _REPLY_SECONDS, {}, PATH)
        except ValueError as error:
            raise ConfigError(str(error)) from None


def hand_over(plan: Plan) -> NoReturn:
    """Become the forwarder, under the same process id and without the modules that are loaded now."""
    # Each thread would otherwise keep a heap of its own, and large buffers would stay in them once freed.
    small_heap = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": str(2**17)}
    arguments = [sys.executable, "-P", "-m", "aucwatch.forward", msgspec.json.encode(plan, enc_hook=str).decode()]
    os.execve(sys.executable, arguments, small_heap | os.environ)


def handed_over() -> Plan:
    return msgspec.json.decode(sys.argv[1], type=Plan, dec_hook=lambda kind, text: kind(text))
