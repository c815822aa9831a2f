"""`gpubox info`."""

import argparse
import platform
from importlib import metadata
from typing import Any

import numpy as np

from .. import Assigner, __version__, anchors, hard_negative_mining
from .._arrays import gpu
from .._backends import backend_problems
from ._terminal import say

SUMMARY = "list versions, try each backend on a small job, and say why one does not run"

_PACKAGES = (
    "numpy", "numba", "lxml", "xmltodict", "msgspec", "pyyaml", "pillow", "matplotlib", "hotcoco",
    "cupy", "cupy-cuda12x", "cupy-cuda13x", "tensorflow", "tensorflow-cpu", "keras", "torch", "jax",
)  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def run(args: argparse.Namespace) -> None:
    say(f"gpubox {__version__} on Python {platform.python_version()}, {platform.platform()}")
    say("\nPackages")
    # Read from metadata: importing the frameworks would take many seconds.
    for name in _PACKAGES:
        if installed := next(iter(metadata.distributions(name=name)), None):
            say(f"  {name:<15} {installed.version}")
    if nvrtc := _nvrtc():
        say(f"  {'NVRTC':<15} {nvrtc}")
    say("\nBackends")
    for name, problem in backend_problems().items():
        problem = problem or _failure_of(name)
        say(f"  {name:<15} {'runs' if problem is None else f'does not run: {problem}'}")


def _nvrtc() -> str | None:
    """The version of the compiler that CuPy finds, which it imports without."""
    try:
        cupy = gpu.cupy()
    except RuntimeError:
        return None
    try:
        return "{}.{}".format(*cupy.cuda.nvrtc.getVersion())
    except Exception as error:  # Each version of CuPy has its own.
        return f"missing, so no kernel can compile; {gpu.INSTALL_HINT} ({_summary(error)})"


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def _failure_of(backend: Any) -> str | None:
    """What goes wrong in a small assignment and mining, compared with the definition."""
    try:
        pairs = zip(_small_job(backend), _small_job("numpy"), strict=True)
    except Exception as error:  # A compiler or a driver can raise anything.
        return _summary(error)
    agree = all(np.allclose(found, expected, rtol=1e-5, atol=1e-5) for found, expected in pairs)
    return None if agree else "its results differ from those of the numpy backend"


def _small_job(backend: Any) -> list[Any]:
    rng = np.random.default_rng(0)
    starts, sides = rng.random((2, 2, 9, 2), np.float32) / 2
    assign = Assigner(anchors.ssd_mobilenet300(), backend=backend)
    targets = assign(np.dstack([starts, starts + sides**2]))
    losses = rng.random(targets.labels.shape, np.float32)
    return [*targets, hard_negative_mining(losses, targets.labels, backend=backend)]
