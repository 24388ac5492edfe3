"""The status page, and the same views as one file.

`history` remembers each window's AUC. `overview` and `detail` read the engine into plain data, which the scripts in
assets/ draw. `document` wraps those scripts for the daemon to serve, and `mailable` adds the data to them.
"""

from aucwatch.page.history import History
from aucwatch.page.mailable import html_report

__all__ = ["History", "html_report"]
