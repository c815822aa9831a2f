"""Runs the real CUDA sources on the CPU, through the real launch code, under a stand-in for CuPy.

It shows wrong logic, missing barriers and stray accesses. It shows nothing of speed, of stream
order, or of a plain access that should have been atomic.
"""

import shutil
import sys
from contextlib import contextmanager
from functools import cache
from unittest import mock

import pytest

from gpubox import _backends
from gpubox._arrays import gpu

from . import cupy, runtime
from .compiler import KernelError

__all__ = ["KernelError", "emulated_gpu"]

_BACKEND = f"{_backends.__name__}.cuda"


@contextmanager
def emulated_gpu(seed=0):
    """While open, gpubox uses the stand-in, which is yielded. `seed` decides the threads' order."""
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("the CUDA emulator needs Linux and g++")
    runtime.luck.seed(seed)
    runtime.record.clear()
    outside = _swap_backend({})
    try:
        with mock.patch.object(gpu, "cupy", cache(lambda: cupy)):
            yield cupy
    finally:
        _swap_backend(outside)


def _swap_backend(modules):
    """Replace the backend's modules, which hold on to their CuPy, and return the old ones."""
    names = [name for name in list(sys.modules) if name.startswith(_BACKEND)]
    old = {name: sys.modules.pop(name) for name in names}
    sys.modules.update(modules)
    vars(_backends).pop("cuda", None)
    if _BACKEND in modules:
        _backends.cuda = modules[_BACKEND]
    _backends._load.cache_clear()
    return old
