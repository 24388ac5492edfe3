"""Every key of the config, once. The loader, the JSON Schema and the tables in the docs all draw on this."""

import glob
import os
import re
from datetime import UTC, datetime
from difflib import get_close_matches
from zoneinfo import ZoneInfo, available_timezones

from aucsketch.figures import FIGURES
from aucwatch.config.document import Node, suggest
from aucwatch.config.kinds import (
    COUNT,
    DURATION,
    FLAG,
    NUMBER,
    PATH,
    SIZE,
    SPAN,
    TEXT,
    Key,
    Kind,
    Section,
    above_zero,
    choice,
    fraction,
    named,
    optional,
    parsed,
    path_text,
    plain,
    scalar,
    section,
    several,
)
from aucwatch.config.model import ReferenceSpec
from aucwatch.config.object_urls import is_url, parse_object_url
from aucwatch.config.secrets import OPTIONS, SECRET
from aucwatch.config.spelling import spelling
from aucwatch.config.structured import FEATURES, FIELDS, HORIZONS, POSITIVE, SCORECARD, SEGMENTS, is_auto, or_auto
from aucwatch.config.values import is_number, parse_listen, parse_number, parse_url, parse_window, shown
from aucwatch.errors import ConfigError

EVENT_FIELDS = ("score", "label", "id", "model", "version", "time", "weight")
OPTIONAL_FIELDS = ("replace", "predicted", "label_time")
"""Fields of an event too, unless a segment has the name."""
_PROBE = datetime(2026, 3, 17, 15, 46, 37, tzinfo=UTC)
_GAUGES = [figure.key for figure in FIGURES.values() if figure.gauge]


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


def _host(text: str) -> str:
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*\.?", text, re.ASCII):
        raise ConfigError(f"{shown(text)} is not a host's name; write it like aucwatch.example.com, with no port")
    return text.lower().removesuffix(".")


def _dependence(text: str) -> float | None:
    if text.lower() == "auto":
        return None
    if not is_number(text) or parse_number(text) < 1:
        raise ConfigError(f"cannot be {shown(text)}; write auto, or a number from 1 up")
    return parse_number(text)


def _reference(node: Node) -> ReferenceSpec:
    if is_auto(node):
        return ReferenceSpec()
    if not isinstance(node.content, dict) or len(stated := plain(_REFERENCE.read(node))) != 1:
        raise node.error("write just one of auto, {first: 50000}, {first: 7d}, {file: validation.csv} and {auc: 0.85}")
    pairs, seconds = stated.get("first", (None, None))
    return ReferenceSpec(pairs, seconds, str(stated["file"]) if "file" in stated else None, stated.get("auc"))


def _glob(node: Node) -> str:
    if is_url(node.text()):
        return parsed(node, parse_object_url)
    folder = glob.escape(str(node.file.absolute().parent))
    return os.path.normpath(os.path.join(folder, path_text(node)))  # noqa: PTH118


def _source(node: Node) -> Section:
    if "type" not in (entries := node.entries()):
        raise node.error(f"lacks the key type; add {' or '.join(f'type: {name}' for name in SOURCES)}")
    stated: Section = SOURCES[choice(*SOURCES).read(entries["type"])].read(node)
    return stated


def _gauge(text: str) -> str:
    if text not in _GAUGES:
        raise ConfigError(f"there is no gauge {shown(text)}; {suggest(text.removeprefix('aucwatch_'), _GAUGES)}")
    return text


_SPELLING = scalar(spelling, "string", "number", "boolean")
_WINDOW = scalar(lambda text: parse_window(text, allow_all=True), "integer", "string", minimum=2)
_TIME_FORMAT = optional(scalar(parse_time_format, "string"))
_DEPENDENCE = scalar(_dependence, "number", "string", minimum=1, pattern="^auto$")
_REFERENCE = section(
    {
        "first": Key(SPAN, None, "Learn it from a stream's first pairs: a count, or a duration."),
        "file": Key(PATH, None, "A file of pairs, such as the validation set."),
        "auc": Key(fraction(1), None, "The AUC that is expected."),
    }
)
_ONE_REFERENCE = _REFERENCE.schema | {"type": "object", "minProperties": 1, "maxProperties": 1}

_LABELS = {
    "wait": Key(above_zero(DURATION), "7d", "How long a prediction and its label wait for each other."),
    "release": Key(
        choice("on_label", "on_maturity"),
        "on_label",
        "When a pair enters the windows: `on_label`, once it is complete, or `on_maturity`, when its wait is over.",
    ),
    "missing": Key(
        choice("drop", "negative"),
        "drop",
        "What becomes of a prediction that gets no label: `drop`, or `negative`, which needs `on_maturity`.",
    ),
    "grace": Key(
        DURATION, "10m", "No wait ends this soon after the event arrived or the daemon started. Cut to `wait`."
    ),
    "sample": Key(fraction(1), "1.0", "The share of ids that is kept, chosen by a fixed hash."),
    "cohort": Key(
        choice("auto", "hour", "day", "week", "month"),
        "auto",
        "The period that groups predictions: `hour`, `day`, `week` or `month`. `auto` is the longest that fits "
        "20 times into `wait`.",
    ),
    "horizons": Key(
        HORIZONS,
        "auto",
        "The ages at which cohorts are compared, such as `[7d, 30d]`. `wait` is always one. `auto` adds about 1/8, 1/4 "
        "and 1/2 of it.",
    ),
    "correct_for": Key(DURATION, "0s", "How long after its wait an id's label can still be corrected."),
}
_DRIFT = {
    "enabled": Key(FLAG, "true", "False turns off the reference and all drift signals."),
    "min_drop": Key(
        fraction(0.5), "0.02", "The fall in AUC that the signals are tuned to catch. Smaller ones can page too."
    ),
    "false_alarm_every": Key(SPAN, "90d", "The false-alarm budget of a stream: a duration, or a number of pairs."),
    "dependence": Key(
        _DEPENDENCE, "auto", "How many times noisier pairs are than independent ones: `auto`, or 1 and up."
    ),
    "scores": Key(FLAG, "true", "Also watch the distribution of scores, which needs no labels."),
    "scores_baseline": Key(
        choice("auto", "reference", "own"),
        "auto",
        "Compare scores with the `reference`'s or with the stream's `own` first ones. `auto` prefers the former.",
    ),
    "psi": Key(or_auto(POSITIVE), "auto", "The PSI at which the scores count as shifted: `auto`, or a number."),
    "expected": Key(FLAG, "true", "Also watch the AUC that the scores alone predict, which needs no labels."),
    "early": Key(
        or_auto(FLAG),
        "auto",
        "Judge each positive label as it arrives. It needs `on_maturity`, under which `auto` is true.",
    ),
}
_GINI_THRESHOLDS = {
    "amber": Key(fraction(2), "0.05", "The fall in Gini from the reference that turns the validation report amber."),
    "red": Key(fraction(2), "0.10", "The fall that turns it red."),
}
MODEL = section(
    {
        "windows": Key(
            several(_WINDOW, 1), "[10000, 100000, 24h]", "A number is the last N pairs; a duration, that span."
        ),
        "segments": Key(
            SEGMENTS,
            "[]",
            "Fields whose values each get figures of their own. For a number, write `{field: amount, bins: [100]}`.",
        ),
        "features": Key(
            FEATURES, "[]", "Up to 64 model inputs to watch: `[income, zip]`, or `{income: numeric, zip: category}`."
        ),
        "tags": Key(several(TEXT), "[]", "Fields kept with each prediction, to ask about. They make no series."),
        "group": Key(optional(TEXT), "null", "The field within which scores are ranked, for `grouped_auc`."),
        "positive_label": Key(several(_SPELLING, 1), "[1, true, yes]", "Spellings of the positive class."),
        "negative_label": Key(
            several(_SPELLING, 1), "[0, false, no]", "Spellings of the negative class. Give both or neither."
        ),
        "ignored_label": Key(several(_SPELLING), "[]", "Outcomes that take their prediction out, such as `declined`."),
        "ignored_score": Key(several(NUMBER), "[]", "Scores that mean not scored, such as `-1`."),
        "higher_score": Key(
            choice("positive", "negative"),
            "positive",
            "The class that a high score points to: `positive`, or `negative` for a scorecard.",
        ),
        "scorecard": Key(
            SCORECARD,
            "null",
            "Turns points into probabilities: `{points: 600, odds: 50, pdo: 20}`. Implies `higher_score: negative`.",
        ),
        "weighted": Key(FLAG, "false", "Read each event's `weight`."),
        "max_fpr": Key(fraction(1), "0.1", "The false positive rate at which the partial AUC stops."),
        "alert_rate": Key(fraction(1), "0.01", "The share of top scores at which recall and precision are given."),
        "threshold": Key(
            optional(NUMBER), "null", "The deployed cut-off: positive from here up (below it, for a scorecard)."
        ),
        "classes": Key(optional(several(TEXT, 2)), "null", "A multiclass model's classes, in the order of its scores."),
        "champion": Key(optional(TEXT), "null", "The version that the others are compared with."),
        "retire_after": Key(
            above_zero(DURATION), "45d", "Drop a superseded version or a segment that has been idle this long."
        ),
        "retention": Key(
            above_zero(DURATION),
            "400d",
            "How long the history keeps an event, from arrival. At least `labels.wait` plus `labels.correct_for`.",
        ),
        "labels": Key(section(_LABELS), None, "How predictions meet labels that come later."),
        "reference": Key(
            Kind(_reference, {"anyOf": [{"const": "auto"}, _ONE_REFERENCE]}),
            "auto",
            "What drift is measured from: `auto`, `{first: 50000}`, `{first: 7d}`, `{file: PATH}` or `{auc: 0.85}`.",
        ),
        "drift": Key(section(_DRIFT), None, "When drift signals fire."),
        "gini_thresholds": Key(section(_GINI_THRESHOLDS), None, "When the validation report changes colour."),
    }
)

_MAPPING = {
    "fields": Key(FIELDS, None, "Replaces the top-level `fields` for this source."),
    "time_format": Key(_TIME_FORMAT, None, "Replaces the top-level `time_format` for this source."),
    "set": Key(named(TEXT), "{}", "Values for fields that an event lacks. A `label` fills only events with no score."),
}
_FILE = {
    "type": Key(choice("file"), None, "Required: `file`."),
    "path": Key(
        Kind(_glob, {"type": "string"}),
        None,
        "Required: a file, a folder or a glob, on disk or as in `s3://bucket/capture/**`. `**` spans folders.",
    ),
    "every": Key(above_zero(DURATION), "1m", "How often to list object storage. Not for files on disk."),
}
_KAFKA = {
    "type": Key(choice("kafka"), None, "Required: `kafka`."),
    "brokers": Key(several(TEXT, 1), None, "Required: `HOST:PORT` of one or more brokers."),
    "topics": Key(several(TEXT, 1), None, "Required: the topics to read."),
    "group": Key(TEXT, "aucwatch", "The consumer group."),
    "options": Key(OPTIONS, "{}", "librdkafka settings. Each is a value, `{env: NAME}` or `{file: PATH}`."),
}
_SQL = {
    "type": Key(choice("sql"), None, "Required: `sql`."),
    "url": Key(SECRET, None, "Required: the database's SQLAlchemy URL, as a value, `{env: NAME}` or `{file: PATH}`."),
    "query": Key(TEXT, None, "Required: a `select` whose rows are events."),
    "cursor": Key(TEXT, None, "Required: a column of the query that grows as rows are added: an integer or a time."),
    "every": Key(above_zero(DURATION), "1m", "How often to look for new rows."),
    "lookback": Key(DURATION, "10m", "How long after a row with a higher cursor a row may commit and still be read."),
    "name": Key(TEXT, None, "Names the source in metrics and in the state. By default, the query's first table."),
}
SOURCES = {
    "file": section(_FILE | _MAPPING, required=("type", "path")),
    "kafka": section(_KAFKA | _MAPPING, required=("type", "brokers", "topics")),
    "sql": section(_SQL | _MAPPING, required=("type", "url", "query", "cursor")),
}

_LIMITS = {
    "body_bytes": Key(above_zero(SIZE), "32MiB", "A request's body, once decompressed. Past it: 413, nothing applied."),
    "line_bytes": Key(above_zero(SIZE), "1MiB", "One event. A longer one is rejected, and reading goes on."),
    "text_bytes": Key(
        above_zero(SIZE), "256", "An id, model, version or segment value. Past it the event is rejected."
    ),
    "future": Key(DURATION, "5m", "How far an event may be ahead of the daemon's clock before it is rejected."),
    "versions": Key(COUNT, "1000", "Versions, over all models. Events of one more are rejected."),
    "segments": Key(COUNT, "2000", "Segment streams. One more value counts only in its version's whole stream."),
    "window_pairs": Key(COUNT, "10_000_000", "Pairs in a time window. Past it the oldest leave, and `truncated` is 1."),
    "ids": Key(COUNT, "64_000_000", "Predictions with an id in the history."),
    "history_bytes": Key(
        or_auto(above_zero(SIZE)),
        "auto",
        "Disk for the history. `auto` is 8GiB, or half of the space open to it if less.",
    ),
    "cohort_pairs": Key(
        COUNT, "1_000_000", "Rows held in cohorts, beyond predictions yet to mature. Past it the oldest close early."
    ),
    "free_disk_bytes": Key(SIZE, "256MiB", "Disk to leave free. Below it writes get 503, and sources pause."),
}
_AUTH = {
    "token_file": Key(optional(PATH), "null", "A file of admin tokens, one a line. Every change then needs a token."),
    "write_token_file": Key(optional(PATH), "null", "A file of tokens that may only post events."),
    "read_token_file": Key(optional(PATH), "null", "A file of tokens that may only read. Reading then needs a token."),
    "open": Key(FLAG, "false", "Serve beyond loopback with no token."),
}
_TLS = {
    "cert_file": Key(optional(PATH), "null", "The daemon's certificate chain, in PEM. With it, only HTTPS is served."),
    "key_file": Key(optional(PATH), "null", "The private key of that certificate."),
    "client_ca_file": Key(optional(PATH), "null", "Clients must show a certificate signed by one of these CAs."),
}
_FORWARD = {
    "url": Key(
        optional(scalar(parse_url, "string")), "null", "Keep no windows, and pass all events on to this daemon."
    ),
    "token_file": Key(optional(PATH), "null", "A file whose first line is the token to send."),
    "spool_bytes": Key(above_zero(SIZE), "1GiB", "Disk for events not yet passed on. Once full, writes are refused."),
    "ca_file": Key(optional(PATH), "null", "The CAs that may sign that daemon's certificate. Null is the system's."),
    "cert_file": Key(optional(PATH), "null", "A client certificate to show to that daemon."),
    "key_file": Key(optional(PATH), "null", "The private key of that certificate."),
}
_LOG = {"format": Key(choice("text", "json"), "text", "`text`, or `json` for one object a line.")}

CONFIG = section(
    {
        "listen": Key(
            scalar(parse_listen, "string"), "127.0.0.1:9282", "`HOST:PORT` to serve on. Port 0 is any free one."
        ),
        "state_dir": Key(PATH, "aucwatch-data", "The folder for stored state."),
        "fields": Key(FIELDS, "{}", "Your names for an event's fields, as in `{score: y_pred}`. Dots reach into JSON."),
        "time_format": Key(
            _TIME_FORMAT, "null", 'A strptime pattern such as `"%d/%m/%Y"`, or `excel` for day numbers.'
        ),
        "timezone": Key(
            scalar(parse_timezone, "string"),
            "UTC",
            "The zone of times that name none, and of calendar periods, such as `Europe/Paris`.",
        ),
        "defaults": Key(MODEL, None, "Settings for every model."),
        "models": Key(named(MODEL), "{}", "Settings by model name, over those of `defaults`."),
        "sources": Key(
            several(Kind(_source, {"oneOf": [source.schema for source in SOURCES.values()]})),
            "[]",
            "Files, Kafka topics and SQL queries to read. HTTP is always on.",
        ),
        "gauges": Key(
            optional(several(scalar(_gauge, "string", enum=_GAUGES), 1)),
            "null",
            "The figures to export as gauges. Null is all.",
        ),
        "hosts": Key(
            several(scalar(_host, "string")),
            "[]",
            "Names that a daemon with no token answers to, beside `localhost` and IP addresses.",
        ),
        "auth": Key(section(_AUTH), None, "Who may read and write."),
        "tls": Key(section(_TLS), None, "Serve HTTPS."),
        "forward": Key(section(_FORWARD), None, "Pass events on to a shared daemon."),
        "log": Key(section(_LOG), None, "How the log is written."),
        "limits": Key(section(_LIMITS), None, "Bounds on input, memory and disk."),
    }
)
