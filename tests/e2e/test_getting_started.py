"""The getting-started page, run as written but for its ports. Installing is tested in test_install.py."""

import re

from tests.deploy.snippets import shell, snippets
from tests.support.outside import free_port, program


def test_every_command_after_the_install_works(tmp_path):
    program("curl")
    program("prometheus")
    _install, *blocks = snippets("getting-started.md")
    port = free_port()
    script = "".join(blocks).replace(":9282", f":{port}").replace(":9090", f":{free_port()}")
    script = script.replace("aucwatch run", f"aucwatch run --listen 127.0.0.1:{port}")
    with (tmp_path / "output").open("w") as file, shell(script, tmp_path, stdout=file) as started:
        assert started.wait(120) == 0
    output = (tmp_path / "output").read_text()
    assert re.findall(r'^aucwatch_auc\{model="fraud",segment="".*\} (.*)', output, re.M) == ["0.75"] * 3
    assert re.search(r'"__name__":"aucwatch_gini".*"0\.5"', output)
