"""Describe what Prometheus scrapes step by step, and have `promtool test rules` say which alerts fire when."""

import json
import os

import yaml

from tests.support.prometheus import PROMTOOLS, RULES, promtool

MINUTE, HOUR, DAY = 60, 3600, 86400
# promtool would spend a quarter of its time collecting garbage, on cores that other tests need.
FRUGAL = os.environ | {"GOGC": "400", "GOMAXPROCS": "1"}


def selector(name, labels):
    return name + "{" + ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items()) + "}"


def during(steps):
    return lambda step: int(step in steps)


class Timeline:
    def __init__(self, folder, steps, seconds=MINUTE):
        self.folder, self.steps, self.seconds = folder, steps, seconds
        self._series, self._checks = [], []

    def add(self, name, labels, value):
        """`value` is a number or a function of the step, in which None is no series."""
        values = [value(step) if callable(value) else value for step in range(self.steps)]
        text = " ".join("stale" if found is None else str(found) for found in values)
        self._series.append({"series": selector(name, labels), "values": text})

    def expect(self, steps, *alerts):
        """Exactly these alerts fire at each of the steps."""
        samples = [{"labels": selector("ALERTS", alert | {"alertstate": "firing"}), "value": 1} for alert in alerts]
        self._checks += [
            {"expr": 'ALERTS{alertstate="firing"}', "eval_time": f"{step * self.seconds}s", "exp_samples": samples}
            for step in steps
        ]

    def check(self, *more_rules):
        interval = f"{self.seconds}s"
        test = {"interval": interval, "input_series": self._series, "promql_expr_test": self._checks}
        suite = {"rule_files": list(map(str, [RULES, *more_rules])), "evaluation_interval": interval, "tests": [test]}
        (self.folder / "test.yaml").write_text(yaml.dump(suite, Dumper=yaml.CSafeDumper))
        for name in PROMTOOLS:
            assert "SUCCESS" in promtool("test", "rules", self.folder / "test.yaml", name=name, env=FRUGAL)


class Target:
    """A daemon. In the steps of `down` its scrapes fail, and in those of `gone` it is no target."""

    def __init__(self, timeline, labels, down=(), gone=(), writes=1):
        self._timeline, self._labels, self._silent = timeline, labels, {*down, *gone}
        timeline.add("up", labels, lambda step: None if step in gone else int(step not in down))
        self.add("accepting_writes", writes)

    def add(self, name, value, **labels):
        def scraped(step):
            return None if step in self._silent else value(step) if callable(value) else value

        self._timeline.add(f"aucwatch_{name}", self._labels | labels, scraped)

    def arrivals(self, of, steps, version="1"):
        """Scores or labels of the model `fraud` arrive in these steps."""
        latest, times = None, []
        for step in range(self._timeline.steps):
            times.append(latest := step * self._timeline.seconds if step in steps else latest)
        self.add(f"last_{of}_timestamp_seconds", times.__getitem__, model="fraud", version=version)

    def whole(self, **signals):
        """Signals of `fraud` as a whole."""
        for signal, value in signals.items():
            self.add("model_drift_firing", value, model="fraud", signal=signal)
        return self

    def version(self, name="1", serving=1, **values):
        """A version of `fraud`, with signals, figures of a window, and other metrics by their names."""
        labels = {"model": "fraud", "version": name}
        self.add("serving", serving, **labels)
        for key, value in values.items():
            if key in ("sequential", "level", "scores", "expected"):
                self.add("drift_firing", value, signal=key, **labels)
            elif key in ("auc", "positives", "negatives"):
                self.add(key, value, window="10000", **labels)
            else:
                self.add(key, value, **labels)
        return self
