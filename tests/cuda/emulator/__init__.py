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
from gpubox._backends.cuda._runtime import kernel

from . import cupy, runtime
from .compiler import KernelError

__all__ = ["KernelError", "emulated_gpu"]


@contextmanager
def emulated_gpu(seed=0):
    """While open, gpubox uses the stand-in, which is yielded. `seed` decides the threads' order."""
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("the CUDA emulator needs Linux and g++")
    runtime.reset(seed)
    _forget_cupy()
    try:
        with mock.patch.object(gpu, "cupy", cache(lambda: cupy)):
            yield cupy
    finally:
        _forget_cupy()


def _forget_cupy():
    for cached in _backends._load, kernel, gpu.external_stream:
        cached.cache_clear()
