"""Stands in for `cupy.cuda`: two GPUs with a stream each, and a record of their work."""

import random
import threading
from dataclasses import dataclass, field
from types import SimpleNamespace

from .memory import POISON, Allocation, MemoryPointer

DEVICE_COUNT = 2


@dataclass
class Record:
    uploads: int = 0
    waits: int = 0
    allocated: int = 0
    launches: list = field(default_factory=list)  # Of RawKernels.
    operations: list = field(default_factory=list)  # Names of CuPy's own functions.

    def clear(self):
        self.__init__()


class _ThreadState(threading.local):
    def __init__(self):
        self.devices = [0]
        self.queued_copies = []


record = Record()
luck = random.Random()
_state = _ThreadState()


def current_device():
    return _state.devices[-1]


class Device:
    def __init__(self, id):
        self.id = id

    def __enter__(self):
        if not 0 <= self.id < DEVICE_COUNT:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        _state.devices.append(self.id)
        return self

    def __exit__(self, *_):
        _state.devices.pop()


def alloc(size):
    record.allocated += size
    return MemoryPointer(Allocation(size, current_device(), at_end=luck.random() < 0.75), 0)


def copy_to_host_async(out, values):
    """The values arrive only at the next wait, so one that is left out shows."""
    _state.queued_copies.append((out, values.copy()))


def synchronize():
    record.waits += 1
    while _state.queued_copies:
        out, values = _state.queued_copies.pop(0)
        out[...] = values


cuda = SimpleNamespace(
    Device=Device,
    alloc_pinned_memory=lambda size: bytearray([POISON]) * size,
    get_current_stream=lambda: SimpleNamespace(synchronize=synchronize),
    runtime=SimpleNamespace(getDevice=current_device, getDeviceCount=lambda: DEVICE_COUNT),
)
