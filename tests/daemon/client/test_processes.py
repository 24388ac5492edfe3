import subprocess
import sys

import pytest

START = "import multiprocessing, os, sys\nfrom aucwatch.client import Client\n"


@pytest.fixture
def run(daemon, tmp_path):
    def run(program):
        (tmp_path / "server.py").write_text(START + program)
        command = [sys.executable, tmp_path / "server.py", daemon.url]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)

    return run


def test_importing_loads_nothing_heavy(run):
    loaded = run("print(*sys.modules)").stdout.split()
    assert "aucwatch.client" in loaded
    assert not {"numpy", "river", "aiohttp", "aucsketch"} & set(loaded)


def test_exit_flushes_a_client_that_nobody_closed_or_kept(daemon, run):
    run("Client(sys.argv[1]).score('a', 0.5)")
    assert daemon.ids() == ["a"]


def test_exit_does_not_wait_for_a_daemon_that_hangs(daemon, run):
    daemon.open.clear()
    ended = run("Client(sys.argv[1], timeout=600, flush_timeout=0.1).score('a', 0.5)")
    assert "1 events for aucwatch dropped so far as closed" in ended.stderr


def test_a_fork_neither_repeats_nor_loses_the_parents_events(daemon, run):
    run("""
client = Client(sys.argv[1], flush_timeout=30)
for child in range(4):
    for id in range(3000):
        client.score(f"parent {child} {id}", 0.5)
    if not os.fork():
        assert client.stats() == (0, 0, {})
        if child:
            client.score(f"child {child}", 0.5)
        sys.exit()
assert [os.wait()[1] for _ in range(4)] == [0] * 4
""")
    parents = [f"parent {child} {id}" for child in range(4) for id in range(3000)]
    assert sorted(daemon.ids()) == sorted([*parents, "child 1", "child 2", "child 3"])


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_multiprocessing_workers_flush_when_they_end(daemon, run, method):
    run(f"""
if __name__ == "__main__":
    client = Client(sys.argv[1], flush_timeout=30)
    client.score("parent", 0.5)
    for id in "ab":
        multiprocessing.get_context("{method}").Process(target=client.score, args=(id, 0.5)).start()
""")
    assert sorted(daemon.ids()) == ["a", "b", "parent"]
