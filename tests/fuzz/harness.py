"""What the harnesses share. Each takes libFuzzer's arguments, and keeps its corpus in the first folder among them."""

import random
import re
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

_VALUE = re.compile(rb'"[^"\n]*"(?!:)|[^\s,;:"{}\[\]]+')
_EDGES = [
    *b"0 1 2 -1 -0.0 0.5 1e-30 1e30 1e-320 1e308 -1e308 1e999 4294967295 9223372036854775807 1772446504".split(),
    *b'null true false NaN NA [] {} [0.1,0.9] "" "0.5" "1,5" "\\ud800" "\\u0000" "a""b" 2026-03-02T10:15:04Z'.split(),
]


def _mutate(data, most_bytes, seed):
    """Changing bytes mostly breaks the syntax, so half of the changes swap a whole value."""
    rng = random.Random(seed)
    if seed % 2 or not (values := list(_VALUE.finditer(data))):
        return atheris.Mutate(data, most_bytes)
    old, new = rng.choice(values), rng.choice([rng.choice(_EDGES), rng.choice(values)[0]])
    return (data[: old.start()] + new + data[old.end() :])[:most_bytes]


def fuzz(check, seeds):
    warnings.simplefilter("error", RuntimeWarning)
    with tempfile.TemporaryDirectory() as folder:
        for number, seed in enumerate(seeds):
            Path(folder, str(number)).write_bytes(seed)
        # Short and quick inputs get the most tries.
        flags = ["-len_control=100", "-entropic_scale_per_exec_time=1"]
        # libFuzzer takes either folders, or files to run once each.
        more = [] if any(Path(argument).is_file() for argument in sys.argv[1:]) else [folder]
        atheris.Setup([sys.argv[0], *flags, *sys.argv[1:], *more], check, custom_mutator=_mutate)
        atheris.Fuzz()
