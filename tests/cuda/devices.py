"""Where the tests' CUDA work runs."""

from contextlib import nullcontext
from functools import cache

from gpubox._arrays import gpu
from gpubox._backends import _load

from .emulator import emulated_gpu


@cache
def has_real_gpu():
    """Ask before emulation starts, as collection and `any_gpu` do."""
    return _load("cuda")[1] is None


def any_gpu():
    """A context that yields `cupy`: the real one if there is a GPU, else the emulator's."""
    return nullcontext(gpu.cupy()) if has_real_gpu() else emulated_gpu()
