import os

import pytest

from .devices import any_gpu, has_real_gpu
from .emulator import emulated_gpu

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or JAX takes most of the GPU.


def pytest_configure(config):
    config.addinivalue_line("markers", "real_gpu: means nothing in emulation, so needs a GPU")


def pytest_collection_modifyitems(config, items):
    if not has_real_gpu():
        left_out = [item for item in items if item.get_closest_marker("real_gpu")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if not item.get_closest_marker("real_gpu")]


@pytest.fixture
def cupy():
    """CuPy on a real GPU if there is one, else its stand-in."""
    with any_gpu() as module:
        yield module


@pytest.fixture
def emulated():
    """The stand-in even beside a real GPU, for tests that read its record or its faults."""
    with emulated_gpu() as module:
        yield module
