import gc
import io

import pytest

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.decode import RawBatch, check, read_file


@pytest.mark.parametrize(
    "body", [b'score,label\n0.5,1\nx,2\n"1,1\n', b'{"score":1,"label":1}\n{"score":"x"}\n{x\n', b'[{"score":1}]']
)
def test_drafts_are_freed_without_the_cycle_collector(body):
    """The collector runs seldom, so drafts caught in a cycle would pile up by the hundred megabytes."""
    mapping = FieldMapping()
    gc.disable()
    try:
        assert check(list(read_file(io.BytesIO(body), "a", mapping, Settings())), Settings(), None).rejections
        assert not [found for found in gc.get_referrers(mapping) if isinstance(found, RawBatch)]
    finally:
        gc.enable()
