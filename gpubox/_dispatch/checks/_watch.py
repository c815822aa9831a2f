"""Faults that a GPU finds after their call has returned."""

import inspect
import os
import warnings
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..._arrays import Array, gpu

_PACKAGE = str(Path(__file__).parents[2])


class Watch:
    """Holds one GPU's reports for one kind of call, and tells of those that no call has taken.

    Args:
        describe: The message of a report. It must not refer to this watch's owner.
    """

    def __init__(self, reports: Array, device: int, describe: Callable[[Array], str]) -> None:
        self.reports, self._describe = reports, describe
        self._finalizer = gpu.cupy().cuda, device, reports, describe, os.getpid()
        self._is_armed = False

    def arm(self) -> None:
        """From now on, the GPU may be writing to the reports at any time."""
        if not self._is_armed:
            self._is_armed = True
            weakref.finalize(self, _report_the_rest, *self._finalizer)

    def collect(self) -> None:
        """Raise or warn for what has arrived. It makes no call to CUDA."""
        error, warning = self.reports[0, 0], self.reports[1, 0]
        if warning:
            warn(_take(self.reports[1], self._describe))
        if error:
            raise ValueError(_take(self.reports[0], self._describe))


def _take(report: Array, describe: Callable[[Array], str]) -> str:
    message = describe(report)
    report[0] = 0
    return f"{message}. This is from an earlier call, which did not synchronize to check it"


def _report_the_rest(cuda: Any, device: int, reports: Array, describe: Any, pid: int) -> None:
    if pid != os.getpid():  # A forked child cannot use CUDA.
        return
    with cuda.Device(device):
        cuda.runtime.deviceSynchronize()
    for report in reports:
        if report[0]:
            warn(_take(report, describe))


def warn(message: str) -> None:
    """In the name of the nearest code outside gpubox."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)
