import gc
import io

import pytest

from aucwatch.config.model import Reading, Settings
from aucwatch.decode import Draft, check, read_file


@pytest.mark.parametrize(
    "body", [b'score,label\n0.5,1\nx,2\n"1,1\n', b'{"score":1,"label":1}\n{"score":"x"}\n{x\n', b'[{"score":1}]']
)
def test_drafts_are_freed_without_the_cycle_collector(body):
    """The collector runs seldom, so drafts caught in a cycle would pile up by the hundred megabytes."""
    reading = Reading()
    gc.disable()
    try:
        assert check(list(read_file(io.BytesIO(body), "a", reading, Settings())), Settings(), None).rejections
        assert not [found for found in gc.get_referrers(reading) if isinstance(found, Draft)]
    finally:
        gc.enable()
