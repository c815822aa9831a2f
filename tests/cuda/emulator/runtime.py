"""Stands in for `cupy.cuda`: two GPUs, streams, pinned memory, and a record of their work.

Kernels run at once, so the order of streams is only recorded. Where the real CuPy has a habit that
can bite, this has it too.
"""

import random
import threading
import weakref
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from types import SimpleNamespace

import numpy as np

from .memory import POISON, Allocation, MemoryPointer, UnownedMemory

DEVICE_COUNT = 2
_PINNED, _DEVICE = 1, 2


@dataclass
class Record:
    uploads: int = 0
    waits: int = 0
    allocated: int = 0
    launches: list = field(default_factory=list)  # Of RawKernels.
    operations: list = field(default_factory=list)  # Names of CuPy's own functions.
    contexts: set = field(default_factory=set)  # The GPUs that were made current.
    order: list = field(default_factory=list)  # ("launch", stream) and ("wait", stream, for which).

    def clear(self):
        self.__init__()


class Stream:
    _handles = count(1)
    capturing = False

    def __init__(self, ptr=None, non_blocking=False):
        self.ptr = next(self._handles) if ptr is None else ptr

    @staticmethod
    def from_external(stream):
        return Stream(stream.__cuda_stream__()[1])

    def use(self):
        _state.streams[current_device()] = self

    def __enter__(self):
        _state.entered.append(self)
        self.use()
        return self

    def __exit__(self, *_):
        _state.entered.pop()
        _state.entered[-1].use()  # Not the stream that `use` had made current.

    def record(self):
        return self.ptr

    def wait_event(self, event):
        record.order.append(("wait", self.ptr, event))

    def is_capturing(self):
        return Stream.capturing

    def synchronize(self):
        synchronize()


class _ThreadState(threading.local):
    def __init__(self):
        self.device, self.allocator = 0, None
        self.entered = [Stream(0)]
        self.streams = dict.fromkeys(range(DEVICE_COUNT), self.entered[0])
        self.queued_copies, self.queued_uploads = [], []


record = Record()
luck = random.Random()
_state = _ThreadState()
_blocks = weakref.WeakValueDictionary()  # Of pinned and device memory, by kind, start and GPU.


def reset(seed):
    luck.seed(seed)
    record.clear()
    _state.__init__()


def current_device():
    return _state.device


def current_stream():
    return _state.streams[_state.device]


def set_device(device, makes_context=True):
    if not 0 <= device < DEVICE_COUNT:
        raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
    _state.device = device
    if makes_context:
        record.contexts.add(device)


class Device:
    def __init__(self, id):
        self.id = id

    def __enter__(self):
        self._outer = current_device()
        if self.id != self._outer:
            set_device(self.id)
        return self

    def __exit__(self, *_):
        set_device(self._outer)


@contextmanager
def capture():
    """As while a CUDA graph is captured, waiting and uploading are errors."""
    Stream.capturing = True
    try:
        yield
    finally:
        Stream.capturing = False


def refuse_in_capture():
    if Stream.capturing:
        raise RuntimeError("cudaErrorStreamCaptureUnsupported")


@contextmanager
def using_allocator(allocator):
    outer, _state.allocator = _state.allocator, allocator
    try:
        yield
    finally:
        _state.allocator = outer


def alloc(size):
    record.allocated += size
    if _state.allocator:
        return _state.allocator(size)
    memory = Allocation(size, current_device(), at_end=luck.random() < 0.75)
    _blocks[_DEVICE, memory.ptr, memory.device_id] = memory.bytes
    return MemoryPointer(memory, 0)


def alloc_pinned_memory(size):
    memory = np.full(size, POISON, np.uint8)
    _blocks[_PINNED, memory.ctypes.data, 0] = memory
    return memory


def pointer_attributes(address):
    for (kind, start, device), memory in list(_blocks.items()):
        if start <= address < start + len(memory):
            return SimpleNamespace(type=kind, device=device)
    return SimpleNamespace(type=0, device=-2)


def note_upload(source, destination):
    """Pinned memory is read when the stream gets there, which may be as late as the next wait."""
    refuse_in_capture()
    record.uploads += 1
    if pointer_attributes(source.ctypes.data).type == _PINNED:
        _state.queued_uploads.append((source, destination.copy()))


def copy_to_host_async(out, values):
    """The values arrive only at the next wait, so one that is left out shows."""
    _state.queued_copies.append((out, values.copy()))


def synchronize():
    refuse_in_capture()
    record.waits += 1
    while _state.queued_copies:
        out, values = _state.queued_copies.pop(0)
        out[...] = values
    while _state.queued_uploads:
        source, read = _state.queued_uploads.pop(0)
        if source.tobytes() != read.tobytes():
            raise RuntimeError("pinned memory was overwritten before the GPU had read it")


cuda = SimpleNamespace(
    Device=Device,
    MemoryPointer=MemoryPointer,
    Stream=Stream,
    UnownedMemory=UnownedMemory,
    alloc_pinned_memory=alloc_pinned_memory,
    get_allocator=lambda: _state.allocator,
    get_current_stream=current_stream,
    nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)),
    using_allocator=using_allocator,
    runtime=SimpleNamespace(
        deviceSynchronize=synchronize,
        getDevice=current_device,
        getDeviceCount=lambda: DEVICE_COUNT,
        pointerGetAttributes=pointer_attributes,
    ),
)
