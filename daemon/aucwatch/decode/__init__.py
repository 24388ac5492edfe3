"""Bytes in, checked column batches out, in two steps.

A parser turns one input into a `RawBatch` of raw columns, which is cheap even for a single event. `check` then turns
any number of raw batches into one `Batch`.
"""

from aucwatch.decode.body import gunzip, parse_body, parse_parts
from aucwatch.decode.files import read_file
from aucwatch.decode.model_servers.kserve import parse_inference
from aucwatch.decode.raw import MissingExtra, RawBatch, Unreadable
from aucwatch.decode.reader import TailState
from aucwatch.decode.records import parse_records
from aucwatch.decode.tail import Tail
from aucwatch.decode.upload import to_lines
from aucwatch.decode.validate.checks import Checked, check
from aucwatch.decode.validate.times import parse_time
from aucwatch.errors import TooLarge

__all__ = [
    "Checked",
    "MissingExtra",
    "RawBatch",
    "Tail",
    "TailState",
    "TooLarge",
    "Unreadable",
    "check",
    "gunzip",
    "parse_body",
    "parse_inference",
    "parse_parts",
    "parse_records",
    "parse_time",
    "read_file",
    "to_lines",
]
