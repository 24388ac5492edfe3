"""The room that a plain `pip install .` takes: on disk, and in memory with every signal at work.

The daemon runs from that install too, since a checkout may have no bytecode, and would compile it at each start.
"""

import os
import sys
import tempfile
from collections import Counter
from importlib.metadata import distributions
from pathlib import Path
from statistics import median

import psutil

from tests.benchmarks.load import MB, one_window, pair_bodies, peak_megabytes, rate
from tests.benchmarks.result import Result, seconds
from tests.support import installing
from tests.support.daemon import DaemonProcess

ALONE = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def install(venv):
    installing.run(sys.executable, "-m", "venv", "--without-pip", venv)
    with tempfile.TemporaryDirectory() as folder:
        source = installing.clean_copy(Path(folder))
        installing.run(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", source, env=ALONE)


def on_disk(venv):
    """The lengths of all the files that pip added, bytecode included. Python and pip themselves are left out."""
    sizes, bytecode = Counter(), 0
    for package in distributions(path=list(map(str, venv.glob("lib/*/site-packages")))):
        for file in package.files:
            size = file.locate().stat().st_size / MB
            sizes[package.name] += size
            bytecode += size * (file.suffix == ".pyc")
    largest = ", ".join(f"{name} {size:.0f}" for name, size in sizes.most_common(10))
    detail = f"{largest}; {bytecode:.0f} of it all is bytecode"
    return Result("Installed without extras", sizes.total(), " MB", detail, at_most=250)


def daemon_of(venv, folder, config=None):
    process = DaemonProcess(folder, config, env=ALONE)
    process.program = [venv / "bin/aucwatch"]
    return process


def start_and_idle(venv, folder):
    starts = []
    for number in range(5):
        process = daemon_of(venv, folder / f"start-{number}")
        starts.append(seconds(process.start))
        try:
            process.get("/metrics")
            idle = process.resident_bytes() / MB
        finally:
            process.stop()
    yield Result("Start to ready, from that install", median(starts), " s", at_most=1)
    yield Result("Resident when idle, from that install", idle, " MB", at_most=80)


def at_work(venv, folder):
    # A zero after the point divides each score by ten.
    shifted = [body.replace(b'"score":0.', b'"score":0.0') for body in pair_bodies(200_000, seed=1)]
    stages = {"after 1,000,000 pairs": pair_bodies(1_000_000), "after 200,000 more with shifted scores": shifted}
    with daemon_of(venv, folder / "work", one_window()) as process:
        for when, bodies in stages.items():
            rate(process.url, bodies)
            found, detail = process.resident_bytes() / MB, f"peak {peak_megabytes(process.process):.0f} MB"
            yield Result(
                f"Resident with all signals and a window of 100,000, {when}", found, " MB", detail, at_most=110
            )
        assert process.metric("drift_firing", signal="scores") == 1
        assert any("/river/" in each.path for each in psutil.Process(process.process.pid).memory_maps())


def run():
    with tempfile.TemporaryDirectory() as name:
        folder, venv = Path(name), Path(name) / "venv"
        install(venv)
        yield on_disk(venv)
        yield from start_and_idle(venv, folder)
        yield from at_work(venv, folder)
