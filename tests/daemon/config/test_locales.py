"""Commands in a locale that cannot spell what the config says."""

import os

import pytest

from tests.support.daemon import aucwatch

ASCII = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


def checked(folder, text, locale):
    (folder / "a.yaml").write_text(text, encoding="utf-8")
    return aucwatch("check-config", folder / "a.yaml", env=os.environ | locale, encoding="utf-8")


@pytest.mark.parametrize("locale", [ASCII, {"PYTHONIOENCODING": "latin-1"}])
def test_results_are_written_as_utf_8(tmp_path, locale):
    done = checked(tmp_path, "models: {modèle日本: {windows: 5}}", locale)
    assert (done.returncode, done.stderr) == (0, "")
    assert "modèle日本" in done.stdout


@pytest.mark.skipif(os.uname().sysname == "Darwin", reason="macOS spells paths in UTF-8 in every locale")
@pytest.mark.parametrize("text", ["state_dir: données", "sources: [{type: file, path: données}]"])
def test_a_path_that_the_locale_cannot_spell_is_a_mistake(tmp_path, text):
    done = checked(tmp_path, text, ASCII)
    assert done.returncode == 2
    assert "PYTHONUTF8=1" in done.stderr
