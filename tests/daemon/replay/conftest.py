import json
import sys

import pytest
import yaml

from aucwatch.commands import main
from tests.support.daemon import json_lines


class Command:
    """Runs aucwatch in this process, in a folder of its own."""

    def __init__(self, folder, monkeypatch, capture):
        self.folder, self._monkeypatch, self._capture = folder, monkeypatch, capture
        monkeypatch.chdir(folder)

    def __call__(self, *arguments, status=0):
        """Standard output. Standard error is then in `said`."""
        self._monkeypatch.setattr(sys, "argv", ["aucwatch", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        output, self.said = self._capture.readouterr()
        assert ended.value.code == status, self.said
        return output

    def report(self, *arguments):
        return json.loads(self("replay", *arguments, "--json"))

    def file(self, name, content):
        """`content` is text, events to write as JSON Lines, or a config."""
        if isinstance(content, dict):
            content = yaml.safe_dump(content)
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else json_lines(content))
        return name


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    return Command(tmp_path, monkeypatch, capfd)
