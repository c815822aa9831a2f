import os
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tests.cuda.devices import any_gpu
from tests.support.selection import Selection

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("GPUBOX_EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Hypothesis also draws the constants of the modules loaded so far, which the tests before decide.
providers._get_local_constants = lambda: providers._local_constants  # Which then stay empty.


def pytest_addoption(parser):
    parser.addoption("--light", action="store_true", help="leave out the heavy tests")
    parser.addoption("--no-skips", action="store_true", help="fail unless every test can run")


def pytest_configure(config):
    config.pluginmanager.register(Selection(config.option.light, config.option.no_skips))


@pytest.fixture(autouse=True)
def seeded_torch():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture(params=["numpy", "numba", "cuda", "portable"])
def backend(request):
    """Each backend's name in turn. Without a GPU, the CUDA kernels run in emulation."""
    with any_gpu() if request.param == "cuda" else nullcontext():
        yield request.param


@pytest.fixture(scope="session")
def real_data():
    """A folder of public annotations, which are not part of the project."""
    if "GPUBOX_DATA" not in os.environ:
        pytest.skip("GPUBOX_DATA is not set")
    return Path(os.environ["GPUBOX_DATA"])
