"""Windows share their figures only while they hold the same pairs."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from aucwatch.export import figures
from aucwatch.export.view import View


def test_each_window_has_the_figures_of_its_own_pairs_as_they_part(rig_with):
    rig, rng = rig_with(windows=[30, "1h", 50]), np.random.default_rng(0)
    for turn in range(8):
        rig.send(*({"id": f"{turn}-{n}", "score": rng.random()} for n in range(10)))
        rig.send(*({"id": f"{turn}-{n}", "label": n % 2} for n in range(10)))
        if turn % 2:
            rig.send({"id": f"{turn}-0", "label": 1, "replace": True})
        rig.advance(1500 * (turn == 1) + 600)
        view = View(rig.engine)
        for (stream, name), row in zip(view.windows(), figures.window_figures(view, view.windows()), strict=True):
            pairs = stream.windows[name].pairs()
            assert row.figures["average_precision"] == pytest.approx(average_precision_score(pairs.label, pairs.score))


def test_windows_with_the_same_pairs_are_computed_once(rig_with, monkeypatch):
    rig, sizes, compute = rig_with(windows=[4, 100, "1h"]), [], figures.figures_of
    monkeypatch.setattr(figures, "figures_of", lambda *given: sizes.append(len(given[0].score)) or compute(*given))
    rig.send(*({"score": n, "label": n % 2} for n in range(10)))
    assert rig.report()["windows"] == rig.report()["windows"]
    assert sizes == [4, 10]
