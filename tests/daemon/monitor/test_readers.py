"""Readers change nothing, and compute with the engine free."""

import threading

from aucwatch.export import figures
from aucwatch.export.view import View
from aucwatch.monitor.signals import Signals
from tests.support.rig import HOUR

PAIRS = [{"score": n, "label": n % 2, "weight": 2} for n in range(10)]


def test_only_a_tick_moves_a_time_window(rig_with):
    rig = rig_with(windows=["1h"])
    rig.send(*PAIRS)
    rig.now += 2 * HOUR
    assert rig.counts() == (5, 5)
    rig.advance(0)
    assert rig.counts() == (0, 0)


def test_signals_never_run_in_a_readers_thread(rig_with, monkeypatch):
    rig, threads, observe = rig_with(), set(), Signals.observe
    monkeypatch.setattr(Signals, "observe", lambda *given: threads.add(threading.current_thread()) or observe(*given))
    rig.send(*PAIRS)
    assert rig.counts() == (5, 5)
    assert {thread.name for thread in threads} == {"step_0"}


def test_events_reach_the_streams_while_a_reader_computes(rig_with, monkeypatch):
    rig, compute = rig_with(weighted=True, windows=[100]), figures.figures_of

    def meanwhile(*given):
        patch.undo()
        rig.send(*PAIRS)
        assert View(rig.engine).streams[0].log.end == 20  # The step thread would wait for ever for a held lock.
        return compute(*given)

    rig.send(*PAIRS)
    with monkeypatch.context() as patch:
        patch.setattr(figures, "figures_of", meanwhile)
        assert rig.counts() == (5, 5)
    assert rig.counts() == (10, 10)


def test_the_join_leaves_a_versions_counts_to_the_step(rig_with):
    rig = rig_with(labels={"release": "on_maturity"})
    rig.send({"id": "a", "score": 0.5})
    with rig.engine.caught_up():
        (version,) = rig.engine.catalog.versions.values()
        rig.send({"id": "a", "label": 1})
        assert not any(version.delays)
    assert View(rig.engine).versions["default", ""].last_label == rig.now
