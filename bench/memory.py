"""A call's peak memory as Linux sees it, since `tracemalloc` is blind to torch."""

import ctypes
import platform
import re
import time
from pathlib import Path

from gpubox._arrays._memory import spare_blocks


def _high_water_mb():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def watched(call, *arguments):
    """A call's result, its seconds, and with glibc the MB by which the resident set grew."""
    can_watch = platform.libc_ver()[0] == "glibc"
    if can_watch:
        spare_blocks.clear()  # Or freed pages would be used again unseen.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before = _high_water_mb()
    start = time.perf_counter()
    result = call(*arguments)
    return result, time.perf_counter() - start, _high_water_mb() - before if can_watch else None
