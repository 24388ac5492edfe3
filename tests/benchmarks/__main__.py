"""`make bench`: run each benchmark module's `run()`, which yields `Result`s, and print them as one table."""

import importlib
import pkgutil
import sys
from pathlib import Path

available = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
default = [name.removeprefix("bench_") for name in available if name.startswith("bench_")]

print("| Work | Measured | Detail | Target | Met |\n|---|---|---|---|---|")
for name in sys.argv[1:] or default:
    for result in importlib.import_module(f"tests.benchmarks.bench_{name}").run():
        print(result.row(), flush=True)
