"""The status page, and the same views as one file.

`timeline` remembers each window's AUC, and `saved` stores it. `views` reads the engine into plain data, which the
scripts in assets/ draw. `document` wraps those scripts for the daemon to serve, and `report` adds the data to them.

Cautions and verdicts are worded in `export`, so that the page, the report and the terminal agree. In the scripts, build
elements with `el`, which makes text of every string, and give Plotly no text from a user, because it reads markup.
"""

from aucwatch.page.report import html_report
from aucwatch.page.timeline import Timelines

__all__ = ["Timelines", "html_report"]
