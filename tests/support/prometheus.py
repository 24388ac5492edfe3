"""A real Prometheus 3 and a real Alertmanager on loopback. Use them as context managers."""

import subprocess
from urllib.parse import urlencode, urlsplit

import yaml

from tests.support.daemon import fetch
from tests.support.outside import ROOT, eventually, free_port, program

RULES = ROOT / "deploy/prometheus/aucwatch.rules.yaml"
# The oldest release that the rules support, and the current one.
PROMTOOLS = ("promtool", "promtool3")


def shipped_rules():
    return RULES.read_text()


def promtool(*arguments, name="promtool3", **options):
    """What promtool printed. Any finding fails the test."""
    command = [program(name), *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


class _Server:
    def __init__(self, folder, name, config, flags):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        self.address = f"127.0.0.1:{free_port()}"
        self.url, self._log_file = f"http://{self.address}", folder / "server.log"
        self._command = [
            program(name),
            f"--config.file={folder / 'config.yaml'}",
            f"--web.listen-address={self.address}",
            *flags,
        ]

    def __enter__(self):
        with self._log_file.open("w") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log)

        def ready():
            assert self._process.poll() is None, self._log_file.read_text()
            return fetch(f"{self.url}/-/ready").status == 200

        try:
            eventually(ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()


class Prometheus(_Server):
    """Scrapes the `targets`, which are base URLs, from about five seconds after its start. Data go in folder/data."""

    def __init__(self, folder, targets=(), rules=(), alertmanager=None, interval="250ms", flags=()):
        config = {
            "global": {"scrape_interval": interval, "evaluation_interval": interval},
            "rule_files": [str(path) for path in rules],
            "scrape_configs": [
                {"job_name": "aucwatch", "static_configs": [{"targets": [urlsplit(url).netloc for url in targets]}]}
            ],
        }
        if alertmanager:
            config["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]}
        super().__init__(folder, "prometheus3", config, [f"--storage.tsdb.path={folder / 'data'}", *flags])

    def api(self, path, **parameters):
        reply = fetch(f"{self.url}/api/v1/{path}?{urlencode(parameters)}").json
        assert reply["status"] == "success", (reply, parameters)
        return reply["data"]

    def query(self, expression, **parameters):
        """(labels, value) for each series of an instant query."""
        found = self.api("query", query=expression, **parameters)["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def value(self, expression, **parameters):
        """The value of a query's one series, or None if it has none."""
        found = self.query(expression, **parameters)
        assert len(found) <= 1, found
        return found[0][1] if found else None


class Alertmanager(_Server):
    def __init__(self, folder, config):
        flags = [f"--storage.path={folder / 'data'}", "--cluster.listen-address="]
        super().__init__(folder, "alertmanager", config, flags)
