import platform

import pytest

from app import capacity


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heap is trimmed")
def test_holes_in_the_heap_are_handed_back():
    blocks = [b"x" * 50_000 for _ in range(4000)]  # each too small to be mapped by itself
    blocks = blocks[::100]
    before = capacity.resident()
    capacity.hand_back()
    assert before - capacity.resident() > 150e6
