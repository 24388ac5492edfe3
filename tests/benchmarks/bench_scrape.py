"""A scrape of many unchanged windows, beside prometheus-client rendering the same series from ready-made values."""

from prometheus_client import generate_latest
from prometheus_client.core import CollectorRegistry, GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families

from tests.benchmarks.load import daemon, pair_bodies, rate
from tests.benchmarks.result import Result, seconds


class ReadyMade:
    def __init__(self, text):
        self.series = [
            (family.name, list(family.samples[0].labels), [(list(s.labels.values()), s.value) for s in family.samples])
            for family in text_string_to_metric_families(text)
            if family.samples
        ]

    def collect(self):
        for name, labels, samples in self.series:
            family = GaugeMetricFamily(name, "Help.", labels=labels)
            for values, value in samples:
                family.add_metric(values, value)
            yield family


def run():
    with daemon({"defaults": {"segments": ["country", "channel"]}}, "--in-memory") as process:
        rate(process.url, pair_bodies(500_000, values=1000))
        registry = CollectorRegistry()
        registry.register(peer := ReadyMade(process.get("/metrics").text))
        rounds = [
            (seconds(lambda: process.get("/metrics")), seconds(lambda: generate_latest(registry))) for _ in range(5)
        ]
    ours, theirs = map(min, zip(*rounds, strict=True))
    detail = f"{ours:.2f} s against {theirs:.2f} s for {sum(len(samples) for *_, samples in peer.series):,} series"
    yield Result(
        "Time to scrape 2,000 streams of three windows, against rendering", ours / theirs, "x", detail, at_most=2
    )
