"""prometheus-client's own rendering and parser are the oracles of the quick one."""

import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from aucwatch.export import exposition
from aucwatch.export.exposition import Collected, Column, LabelRows, family, render
from aucwatch.export.metrics import report_metrics, wanted_for
from aucwatch.export.report import Report
from aucwatch.export.view import View

texts = st.text('\\"\n\r{}%s,= n0é\U0001f600', max_size=6) | st.text(max_size=4)
values = (
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | st.floats(-2e6, 2e6) | st.floats(0, 2e-4)
)


@given(
    st.lists(st.tuples(texts, texts, values), max_size=12), st.sampled_from(["auc", "pairs_total"]), st.integers(1, 13)
)
def test_a_column_gives_the_bytes_that_the_library_does(rows, name, at_once):
    plain = family(name, "A \\ and a\nline.", [({"model": a, "class": b}, value) for a, b, value in rows])
    labels = LabelRows("model class", [row[:2] for row in rows])
    column = Column(name, "A \\ and a\nline.", labels, [row[2] for row in rows])
    with mock.patch.object(exposition, "_LINES_AT_ONCE", at_once):
        assert b"".join(render([column])) == generate_latest(Collected([plain])) == generate_latest(Collected([column]))


def test_numbers_of_every_size_are_spelled_as_the_library_does():
    powers = 10.0 ** np.arange(-20, 21)
    edges = np.concatenate([powers, np.nextafter(powers, 0), np.nextafter(powers, math.inf), [0]])
    numbers = np.concatenate([edges, -edges, 10 ** np.random.default_rng(0).uniform(-6, 8, 5000)])
    column = Column("auc", "Help.", LabelRows("model", [("m",)] * len(numbers)), numbers)
    assert b"".join(render([column])) == generate_latest(Collected([column]))


@pytest.mark.parametrize("gauges", [None, ("ks", "auc_drift")])
def test_a_scrape_parses_back_to_the_report(rig_with, gauges):
    rig, rng = rig_with(segments=["place"], windows=[20, 1000, "1h"]), np.random.default_rng(0)
    places = ['a"} 1', "back\\slash\\", "{0}", "%s", "é", "plain"]
    for _ in range(2):
        rig.send(
            *({"score": rng.random(), "label": n % 5 < 2, "place": places[n % 6], "model": 'm"'} for n in range(90))
        )
        families = list(report_metrics(Report(View(rig.engine), wanted_for(gauges)), gauges))
        assert (text := b"".join(render(families))) == generate_latest(Collected(families))
        assert b"LabelRows" not in text
        assert b"# HELP aucwatch_pending_labels Labels that" in text

        windows = rig.report()["windows"]
        assert {window["segment"] for window in windows} == {"", *(f"place={place}" for place in places)}
        names = "model", "version", "segment", "window"
        assert {
            (sample.name, *map(sample.labels.get, names)): sample.value
            for found in text_string_to_metric_families(text.decode())
            for sample in found.samples
            if sample.labels.keys() == set(names)
        } == {
            (f"aucwatch_{key}", *map(window.get, names)): window[key]
            for window in windows
            for key in wanted_for(gauges)
            if window[key] is not None
        }
