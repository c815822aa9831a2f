"""CuPy working for PyTorch: on its stream, in its memory.

Inside `scope` the two share one stream, so an array changes hands as a bare pointer. Elsewhere
DLPack does it, which orders their streams.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from . import gpu
from ._library import Array

_NAMES = ("float32", "float64", "int32", "int64", "bool")
_TO_NUMPY = {getattr(torch, name): np.dtype(name) for name in _NAMES}
_TO_TORCH = {dtype: torch_dtype for torch_dtype, dtype in _TO_NUMPY.items()}


@contextmanager
def scope(device: int) -> Iterator[None]:
    cuda = gpu.cupy().cuda
    stream = _cupy_stream(torch.cuda.current_stream(device).cuda_stream)
    with cuda.Device(device), stream, cuda.using_allocator(_allocate):
        yield


def to_cupy(tensor: Array) -> Array:
    device = tensor.get_device()
    is_simple = tensor.dtype in _TO_NUMPY and tensor.is_contiguous() and not tensor.is_neg()
    if is_simple and _in_scope(device):
        return gpu.cupy().ndarray(tensor.shape, _TO_NUMPY[tensor.dtype], _pointer(tensor, device))
    return gpu.view(tensor.detach().resolve_neg())


def from_cupy(plain: Array) -> Array:
    """A result of `_allocate` goes back as that very tensor, so `record_stream` works on it."""
    owner: Any = getattr(plain.data.mem, "_owner", None)
    fills_owner = isinstance(owner, torch.Tensor) and 0 < plain.nbytes == owner.nbytes
    if fills_owner and plain.flags.c_contiguous and plain.dtype in _TO_TORCH:
        return owner.view(_TO_TORCH[plain.dtype]).view(plain.shape)
    return torch.from_dlpack(plain)


@lru_cache(maxsize=64)
def _cupy_stream(handle: int) -> Any:
    # Only recent releases of torch give their streams this method themselves.
    return gpu.cupy().cuda.Stream.from_external(
        SimpleNamespace(__cuda_stream__=lambda: (0, handle))
    )


def _in_scope(device: int) -> bool:
    return gpu.cupy().cuda.get_allocator() is _allocate and gpu.current_device() == device


def _allocate(size: int) -> Any:
    # A CUDA graph that torch captures keeps torch's memory reserved, but not that of CuPy's pool.
    device = gpu.current_device()
    return _pointer(torch.empty(size, dtype=torch.uint8, device=device), device)


def _pointer(tensor: Array, device: int) -> Any:
    cuda = gpu.cupy().cuda
    memory = cuda.UnownedMemory(tensor.data_ptr(), tensor.nbytes, tensor, device)
    return cuda.MemoryPointer(memory, 0)
