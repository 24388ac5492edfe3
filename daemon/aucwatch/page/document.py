"""The HTML around the views. Its policy lets the browser run these scripts alone, and reach no other site."""

import base64
import hashlib
import html
from importlib.metadata import distribution
from pathlib import Path
from string import Template
from typing import Any

from msgspec import json

from aucsketch.figures import FIGURES
from aucwatch.export.cautions import BLIND
from aucwatch.monitor.signals.incidents import FALLS

_ASSETS = Path(__file__).with_name("assets")
_FIRST = ("page", "dom", "words", "source", "charts")
# Plotly styles its charts inline.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"


def plotly_file() -> Path:
    """Found without importing the package, which would cost memory and time."""
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))


def _joined(suffix: str) -> str:
    """Each file of a kind. What others build on comes first, and `main`, which starts the page, last."""

    def turn(path: Path) -> tuple[int, str]:
        return _FIRST.index(path.stem) if path.stem in _FIRST else len(_FIRST) + (path.stem == "main"), path.stem

    return "".join(path.read_text("utf-8") for path in sorted(_ASSETS.glob(f"*.{suffix}"), key=turn))


def document(title: str, saved: dict[str, Any] | None = None) -> str:
    """With `saved` views, a file that needs nothing else. Without, the page that asks the daemon for them."""
    scripts = [f'"use strict";\n{_joined("js")}']
    if saved is not None:
        scripts.insert(0, plotly_file().read_text("utf-8"))
    allowed = " ".join(f"'sha256-{base64.b64encode(hashlib.sha256(s.encode()).digest()).decode()}'" for s in scripts)
    reach = f"script-src {allowed}" if saved is not None else f"script-src {allowed} 'self'; connect-src 'self'"
    given = {
        "help": {key: figure.help for key, figure in FIGURES.items()},
        "blind": BLIND,
        "falls": FALLS,
        "saved": saved,
    }
    return Template((_ASSETS / "page.html").read_text("utf-8")).substitute(
        policy=f"{_POLICY}; {reach}",
        title=html.escape(title),
        style=_joined("css"),
        # With no "<" in it, no text can end the element.
        given=json.encode(given).decode().replace("<", "\\u003c"),
        scripts="\n".join(f"<script>{script}</script>" for script in scripts),
    )
