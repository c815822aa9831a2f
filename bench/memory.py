"""A call's peak memory as Linux sees it, since `tracemalloc` is blind to torch."""

import ctypes
import platform
import re
from pathlib import Path


def _high_water_mb():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def peak_mb(call):
    """How far the resident set grows during `call`, its results included. None without glibc."""
    if platform.libc_ver()[0] != "glibc":
        call()
        return None
    ctypes.CDLL(None).malloc_trim(0)  # Or freed pages would be used again unseen.
    Path("/proc/self/clear_refs").write_text("5")
    before = _high_water_mb()
    call()
    return _high_water_mb() - before
