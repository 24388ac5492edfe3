"""Run a harness with the compiled decoding loops under AddressSanitizer, and their branches counted. Needs clang."""

import os
import subprocess
import sys
import sysconfig
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import atheris

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "daemon/aucwatch/decode/_loops.pyx"
BUILT = ROOT / "build/fuzz/_loops.so"
MODULE = "aucwatch.decode._loops"


def build():
    changed = max(path.stat().st_mtime for path in [SOURCE, *SOURCE.parent.glob("*.pxi")])
    if BUILT.exists() and BUILT.stat().st_mtime > changed:
        return
    BUILT.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([sys.executable, "-m", "cython", SOURCE, "-o", BUILT.with_suffix(".c")], check=True)
    flags = ["-shared", "-fPIC", "-g", "-O1", "-fwrapv", "-fsanitize=address,fuzzer-no-link"]
    subprocess.run(
        ["clang", *flags, "-I", sysconfig.get_path("include"), BUILT.with_suffix(".c"), "-o", BUILT], check=True
    )


def sanitize():
    """Call before aucwatch is imported. The sanitizer must be loaded first of all, so the process starts again."""
    runtime = str(Path(atheris.path(), "asan_with_fuzzer.so"))
    if os.environ.get("LD_PRELOAD") != runtime:
        build()
        # Python's own allocator would hide the edges of its objects, and the interpreter never frees everything.
        settings = {"LD_PRELOAD": runtime, "PYTHONMALLOC": "malloc", "ASAN_OPTIONS": "detect_leaks=0"}
        os.execve(sys.executable, sys.orig_argv, os.environ | settings)
    spec = spec_from_file_location(MODULE, BUILT)
    sys.modules[MODULE] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[MODULE])
