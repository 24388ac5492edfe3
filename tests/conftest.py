import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every outside program, so there a skip means that a test has silently stopped running."""
    report = yield
    if report.skipped and os.environ.get("AUCWATCH_NO_SKIPS"):
        report.outcome = "failed"
    return report


def pytest_make_parametrize_id(val, argname):
    """Bodies make unreadable names, and gzip's differ from one worker to the next, as they hold the time."""
    return argname if isinstance(val, bytes) else None
