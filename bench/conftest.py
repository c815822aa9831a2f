from itertools import cycle

import pytest


def pytest_addoption(parser):
    parser.addoption("--voc", metavar="FOLDER", help="also time assignment on these annotations")


@pytest.fixture
def measure(benchmark):
    """Times a contender's `call` on each of `inputs` in turn, for one row of the table."""

    def run(row, contender, call, inputs):
        benchmark.group = row
        benchmark.extra_info["contender"] = contender
        turns = cycle(inputs)
        benchmark(lambda: call(*next(turns)))

    return run
