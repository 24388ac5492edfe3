import platform

import psutil
import pytest

from aucwatch.commit.memory import give_back_memory


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_memory_freed_between_live_blocks_goes_back_to_the_system():
    blocks = [b"x" * (50_000 + n % 2) for n in range(2000)]
    del blocks[::2]
    before = psutil.Process().memory_info().rss
    give_back_memory()
    assert before - psutil.Process().memory_info().rss > 25_000_000
