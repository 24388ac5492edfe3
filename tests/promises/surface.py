"""Every name that users may rely on, as lines of text. `python -m tests.promises.surface` prints them."""

import inspect
import json
import re
import tempfile
from pathlib import Path

import aucsketch
import aucwatch
from aucsketch.river import RollingROCAUC
from aucwatch.client import Client
from aucwatch.commands import app as commands
from aucwatch.pool.snapshot import PoolSnapshot
from aucwatch.replay.spreadsheet import as_csv
from aucwatch.sources.kafka.status import Status, kafka_metrics
from aucwatch.web.app import build_app
from tests.support.daemon import ClockedDaemon
from tests.support.outside import ROOT


def python_names():
    yield from (f"python aucsketch.{name}" for name in aucsketch.__all__)
    for public in (aucsketch.SlidingAUC, RollingROCAUC, Client):
        for name, member in vars(public).items():
            if name == "__init__" or not name.startswith("_"):
                yield f"python {public.__name__}.{name}"
                parameters = inspect.signature(member).parameters.values() if callable(member) else ()
                for place, parameter in enumerate(parameters):
                    position = f" at {place}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
                    if parameter.name != "self":
                        yield f"python {public.__name__}.{name}({parameter.name}{position})"


def replay_names():
    yield from (f"python aucwatch.{name}" for name in aucwatch.__all__)
    yield from (f"python aucwatch.replay({name})" for name in inspect.signature(aucwatch.replay).parameters)
    with tempfile.TemporaryDirectory() as folder:
        (pairs := Path(folder) / "pairs.csv").write_text("score,label\n0.9,1\n")
        yield from (f"python ReplayResult.{name}" for name in dir(aucwatch.replay(pairs)) if not name.startswith("_"))


def csv_columns():
    for span in "window", "period":
        names = as_csv([], span).strip().split(",")
        yield from (f"csv by {span}: {name} at {place}" for place, name in enumerate(names))


def flags():
    root = commands.app
    for name, command in {"": root, **root.commands}.items():
        yield f"command aucwatch {name}".strip()
        yield from (
            f"flag {name or 'aucwatch'} {flag}"
            for param in command.params
            for flag in param.opts
            if flag.startswith("-")
        )


def config_keys(schema=None, path="", root=None):
    root = root or json.loads((ROOT / "config/schema.json").read_text())
    schema = root if schema is None else schema
    if isinstance(schema, list):
        for part in schema:
            yield from config_keys(part, path, root)
    elif isinstance(schema, dict):
        if reference := schema.get("$ref"):
            yield from config_keys(root[reference.split("/")[1]][reference.split("/")[2]], path, root)
        for key, part in schema.get("properties", {}).items():
            yield f"config {path}{key}"
            yield from config_keys(part, f"{path}{key}.", root)
        for nested in ("anyOf", "oneOf", "allOf", "items", "additionalProperties", "then"):
            yield from config_keys(schema.get(nested, ()), path, root)


def json_keys(value, path):
    for item in value if isinstance(value, list) else ():
        yield from json_keys(item, path)
    for key, part in value.items() if isinstance(value, dict) else ():
        yield f"report {path}{key}"
        yield from json_keys(part, f"{path}{key}.")


def served():
    """What a daemon shows that has seen a model go from good to bad."""
    config = {"defaults": {"windows": [500], "reference": {"first": 1000}}}
    with tempfile.TemporaryDirectory() as folder, ClockedDaemon(Path(folder), config) as daemon:
        daemon.post([{"score": n % 2 * (n < 2000) + n % 7 / 5, "label": n % 2} for n in range(4000)])
        routes = [
            f"route {route.method} {route.resource.canonical}"
            for route in build_app(daemon.daemon).router.routes()
            if route.method != "HEAD" and not route.resource.canonical.startswith("/-/page/")
        ]
        metrics = re.findall(r"^# TYPE (aucwatch_\w+)", daemon.get("/metrics").text, re.M)
        return [*routes, *json_keys(daemon.report(), ""), *(f"metric {name}" for name in metrics)]


def other_metrics():
    for family in kafka_metrics({"group": Status()}):
        yield f"metric {family.name}{'_total' * (family.type == 'counter')}"
    yield from (f"metric aucwatch_{name}" for name in re.findall(r'"(pool_\w+)"', inspect.getsource(PoolSnapshot)))


def surface():
    return {*python_names(), *replay_names(), *csv_columns(), *flags(), *config_keys(), *served(), *other_metrics()}


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
