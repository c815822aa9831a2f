from itertools import cycle
from pathlib import Path

import pytest

import gpubox


def pytest_addoption(parser):
    parser.addoption(
        "--voc",
        action="append",
        default=[],
        metavar="FOLDER[=CLASS,...]",
        help="also time assignment on these annotations",
    )


def pytest_generate_tests(metafunc):
    if "voc_data" in metafunc.fixturenames:
        metafunc.parametrize("voc_data", metafunc.config.getoption("--voc"), indirect=True)


@pytest.fixture(scope="module")
def voc_data(request):
    folder, _, classes = request.param.partition("=")
    return Path(folder).name, gpubox.voc.load(folder, classes.split(",") if classes else None)


@pytest.fixture
def measure(benchmark):
    """Times a contender's `call` on each of `inputs` in turn, for one row of the table."""

    def run(row, contender, call, inputs):
        benchmark.group = row
        benchmark.extra_info["contender"] = contender
        turns = cycle(inputs)
        benchmark(lambda: call(*next(turns)))

    return run
