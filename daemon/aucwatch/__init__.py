"""The aucwatch daemon and its commands. The public Python names are those below, and `aucwatch.client.Client`."""

# This loads the subpackage `replay` and then gives its name to the function. Python names a subpackage in its parent
# only on the first import, so the function stays whatever is imported later.
from aucwatch.replay.api import ReplayError, replay

__all__ = ["ReplayError", "replay"]
