"""`gpubox info`."""

import argparse
import platform
from importlib import metadata

from .. import __version__
from .._backends import backend_problems
from ._terminal import say

SUMMARY = "list versions, the backends that run, and why the others do not"

_PACKAGES = (
    "numpy", "numba", "lxml", "msgspec", "pyyaml", "pillow", "matplotlib", "hotcoco", "cupy",
    "cupy-cuda12x", "cupy-cuda13x", "tensorflow", "tensorflow-cpu", "keras", "torch", "jax",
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
    say("\nBackends")
    for name, problem in backend_problems().items():
        say(f"  {name:<15} {'runs' if problem is None else f'does not run: {problem}'}")
