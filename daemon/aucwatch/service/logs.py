"""The log, as lines of text or of JSON."""

import json
import logging
import sys
from datetime import UTC, datetime


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


_handler = logging.StreamHandler()


def log_as(form: str) -> None:
    logging.basicConfig(level=logging.INFO, handlers=[_handler])
    _handler.setFormatter(_Json() if form == "json" else logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.captureWarnings(form == "json")
    if form == "json":
        sys.excepthook = lambda *error: logging.getLogger("aucwatch").critical("crashed", exc_info=error)


def say_failure(error: Exception) -> None:
    """The last line of a command that has failed."""
    if isinstance(_handler.formatter, _Json):
        logging.getLogger("aucwatch").error("%s", error)
    else:
        print(f"aucwatch: {error}", file=sys.stderr)
