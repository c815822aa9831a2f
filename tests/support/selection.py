"""Which tests run: the light ones or all, less those whose packages are not installed."""

from importlib.util import find_spec
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]

# These import heavy packages, so a marker in them would come too late.
HEAVY_PATHS = ["frameworks", "parity", "cuda/test_compile.py"]
NEEDS = {
    "test_a_rehearsal_times_every_contender_and_says_that_it_is_one": ["torch", "jax"],
    "test_the_stand_in_offers_nothing_that_cupy_lacks": ["cupy"],
}


class Selection:
    """A pytest plugin. With `no_skips`, a missing package is a failure like any other skip."""

    def __init__(self, light, no_skips):
        self.light, self.no_skips, self.skipped = light, no_skips, []

    def pytest_ignore_collect(self, collection_path):
        if self.light and any(collection_path.is_relative_to(TESTS / p) for p in HEAVY_PATHS):
            return True
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector):
        report = yield
        if report.skipped and not self.no_skips:  # By `importorskip` at the top of a file.
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return report

    def pytest_collection_modifyitems(self, config, items):
        config.hook.pytest_deselected(items=[item for item in items if not self._runs(item)])
        items[:] = filter(self._runs, items)

    def _runs(self, item):
        needs = [name for marker in item.iter_markers("needs") for name in marker.args]
        needs += NEEDS.get(item.name, [])
        if self.light:
            return not needs and not item.get_closest_marker("heavy")
        return self.no_skips or all(map(find_spec, needs))

    def pytest_runtest_logreport(self, report):
        if report.skipped and not hasattr(report, "wasxfail"):
            self.skipped.append(report.nodeid)

    pytest_collectreport = pytest_runtest_logreport

    def pytest_terminal_summary(self, terminalreporter):
        if self.no_skips and self.skipped:
            terminalreporter.write_line(f"--no-skips: {len(self.skipped)} skipped", red=True)

    def pytest_sessionfinish(self, session):
        if self.no_skips and self.skipped and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
