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

Describe = Callable[[int, int, int, int], str]  # From a report's fault, layer, image and row.


class Watch:
    """Holds one GPU's reports for one kind of call, and tells of those that no call has taken.

    Args:
        describe: The message of a report. It must not refer to this watch's owner.
    """

    def __init__(self, reports: Array, device: int, describe: Describe) -> None:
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
        if warning := _take(self.reports[1], self._describe):
            warn(warning)
        if error := _take(self.reports[0], self._describe):
            raise ValueError(error)


def _take(report: Array, describe: Describe) -> str | None:
    fields = report.tolist()  # Read once, as another thread may be taking it too.
    if not fields[0]:
        return None
    report[0] = 0
    message = describe(*fields)
    return f"{message}. This is from an earlier call, which did not synchronize to check it"


def _report_the_rest(cuda: Any, device: int, reports: Array, describe: Describe, pid: int) -> None:
    if pid != os.getpid():  # A forked child cannot use CUDA.
        return
    with cuda.Device(device):
        cuda.runtime.deviceSynchronize()
    for report in reports:
        if message := _take(report, describe):
            warn(message)


def warn(message: str) -> None:
    """In the name of the nearest code outside gpubox."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)
