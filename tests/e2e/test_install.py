"""Each way of installing gives a daemon that works outside the checkout."""

import sys

import pytest

from tests.support.daemon import DaemonProcess
from tests.support.installing import QUICK, clean_copy, lend_libraries, run
from tests.support.outside import ROOT

PAIRS = [{"score": score, "label": label} for score, label in ((0.1, 0), (0.4, 0), (0.35, 1), (0.8, 1))]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """What `pip install` is given."""
    clone, dist = clean_copy(tmp_path_factory.mktemp("clone")), tmp_path_factory.mktemp("dist")
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], ["commit", "--message", "Everything"]):
        run(*git, *step)
    # As for a release, the wheel is built from the sdist. That is also what pip does with one, given a compiler.
    run(sys.executable, "-m", "build", "--outdir", dist, clone)
    return {"wheel": next(dist.glob("*.whl")), "sdist": next(dist.glob("*.tar.gz")), "git": f"git+{clone.as_uri()}"}


@pytest.mark.parametrize(("source", "core"), [("wheel", "compiled"), ("git", "compiled"), ("sdist", "python")])
def test_an_installed_daemon_serves_figures_and_its_page(tmp_path, monkeypatch, sources, source, core):
    venv = tmp_path / "venv"
    python, aucwatch = venv / "bin/python", venv / "bin/aucwatch"
    env = QUICK | ({"CC": str(tmp_path / "no-compiler")} if core == "python" else {})
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        "--no-cache-dir",
        sources[source],
        env=env,
    )
    lend_libraries(venv)

    where = run(python, "-c", "import aucsketch, aucwatch; print(aucsketch.__file__, aucwatch.__file__)", cwd=tmp_path)
    assert where.count(str(venv)) == 2
    monkeypatch.setattr(DaemonProcess, "program", [aucwatch])
    with DaemonProcess(tmp_path, cwd=tmp_path) as daemon:
        assert f"with the {core} core" in daemon.log
        daemon.post(PAIRS)
        assert daemon.window()["auc"] == 0.75
        assert daemon.get("/").status == daemon.get("/-/page/plotly.js").status == 200

    (installed,) = venv.glob("lib/*/site-packages/aucwatch/page/assets")
    assets = ROOT / "daemon/aucwatch/page/assets"
    assert sorted(file.name for file in installed.iterdir()) == sorted(file.name for file in assets.iterdir())
