"""The status page, and the same views as one file.

`history` remembers each window's AUC, and `saved` stores it. `overview` and `detail` read the engine into plain data,
which the scripts in assets/ draw. `document` wraps those scripts for the daemon to serve, and `standalone` adds the
data to them.
"""

from aucwatch.page.history import AucHistory
from aucwatch.page.standalone import html_report

__all__ = ["AucHistory", "html_report"]
