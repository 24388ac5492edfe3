"""Fuzz each parser that this project wrote, one process at a time, until each has had its processor time.

    pip install atheris    # and clang, for `scanners`
    python -m tests.fuzz FOLDER [PARSER...] [--seconds 3600] [--stop-after SECONDS]

FOLDER keeps each parser's corpus, log and findings, and the totals, so a later run goes on from there. Run a finding
again with `python -m tests.fuzz.fuzz_PARSER FILE`, and keep it as a test beside the parser's others.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
TURN_SECONDS = 300


def findings(folder, parser):
    return sorted(path for kind in ("crash", "oom", "timeout") for path in (folder / parser).glob(f"{kind}-*"))


def totals(folder, parser):
    file = folder / parser / "totals.json"
    return json.loads(file.read_text()) if file.exists() else {"cpu_seconds": 0, "runs": 0}


def take_turn(folder, parser, seconds):
    own, found = folder / parser, totals(folder, parser)
    (own / "corpus").mkdir(parents=True, exist_ok=True)
    # libFuzzer's times are by the wall clock, so the one for a hang allows for a busy machine.
    flags = [f"-max_total_time={math.ceil(seconds)}", "-timeout=300", "-max_len=2048", "-print_final_stats=1"]
    flags.append("-runs=1000000")  # Code that atheris has instrumented leaks about 700 bytes a run.
    command = [sys.executable, "-m", f"tests.fuzz.fuzz_{parser}", own / "corpus", f"-artifact_prefix={own}/", *flags]
    before = os.times()
    with (own / "log").open("w") as log:
        status = subprocess.run(command, stdout=log, stderr=log, cwd=HERE.parents[1]).returncode
    after, log = os.times(), (own / "log").read_text(errors="replace")
    found["cpu_seconds"] += round(
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    found["runs"] += sum(map(int, re.findall(r"number_of_executed_units: (\d+)", log)))
    if edges := [int(each) for each in re.findall(r" cov: (\d+)", log)]:
        found |= {"edges_at_first": found.get("edges_at_first", edges[0]), "edges": edges[-1]}
    (own / "totals.json").write_text(json.dumps(found) + "\n")
    print(time.strftime("%X"), parser, json.dumps(found), f"FAILED: see {own}/log" if status else "ok", flush=True)
    if status and not findings(folder, parser):
        (own / "crash-at-start").touch()


def main():
    reader = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    reader.add_argument("folder", type=lambda text: Path(text).resolve())
    reader.add_argument("parsers", nargs="*")
    reader.add_argument("--seconds", type=float, default=3600, help="of processor time for each parser")
    reader.add_argument("--stop-after", type=float, default=math.inf, help="seconds by the wall clock")
    asked = reader.parse_args()
    folder, end = asked.folder, time.monotonic() + asked.stop_after
    parsers = asked.parsers or [path.stem.removeprefix("fuzz_") for path in sorted(HERE.glob("fuzz_*.py"))]

    while (left := end - time.monotonic()) > 0:
        owed = {name: asked.seconds - totals(folder, name)["cpu_seconds"] for name in parsers}
        if not (waiting := [name for name in parsers if owed[name] > 0 and not findings(folder, name)]):
            break
        parser = max(waiting, key=owed.get)
        take_turn(folder, parser, min(TURN_SECONDS, owed[parser], left))
    for parser in parsers:
        print(parser, json.dumps(totals(folder, parser)), *findings(folder, parser))
    sys.exit(any(findings(folder, parser) for parser in parsers))


main()
