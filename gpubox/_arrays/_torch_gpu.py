"""CuPy working for PyTorch: on its stream, in its memory.

Inside a `Scope` the two share one stream, so a plain tensor changes hands as a bare pointer.
Otherwise DLPack does it, which orders their streams.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, Self

import torch

from . import gpu
from ._adapter import Array
from ._memory import dtype_named


class Scope(gpu.Scope):
    def __enter__(self) -> Self:
        super().__enter__()
        self._cupy = cupy = gpu.cupy()
        # Not `with stream`: its end would forget an earlier `Stream.use()` of the caller's.
        self._outer_stream = cupy.cuda.get_current_stream()
        current_stream(self.device).use()
        self._outer_allocator = cupy.cuda.get_allocator()
        self._allocator = cupy.cuda.using_allocator(_allocate)
        self._allocator.__enter__()
        return self

    def _restore(self) -> None:
        self._allocator.__exit__(None, None, None)
        self._outer_stream.use()

    def _cupy_allocator(self) -> Any:
        # Torch may be warming up in a graph's pool, where it refuses any block that stays alive.
        return self._outer_allocator

    def _device_switch(self) -> Any:
        # CuPy's would go back to the old GPU even if that makes a context there.
        return torch.cuda.device(self.device)

    def cupy_stream(self) -> Any:
        return self._outer_stream

    def allocate(self, specs: Sequence[tuple[tuple[int, ...], Any]]) -> list[Array]:
        device = self.device
        self.owned_results, views = [], []
        for shape, dtype in specs:
            tensor = torch.empty(shape, dtype=_torch_dtype(dtype), device=device)
            self.owned_results.append(tensor)
            views.append(_view_at(self._cupy, device, tensor.data_ptr(), shape, dtype))
        return views

    def view(self, x: Any) -> Any:
        is_here = type(x) is torch.Tensor and x.get_device() == self.device and x.is_cuda
        if not is_here or x.is_nested or not x.is_contiguous() or x.is_neg():
            return None
        return _view_at(self._cupy, self.device, x.data_ptr(), x.shape, _numpy_dtype(x.dtype))


@lru_cache(maxsize=1024)  # Torch's allocator gives the same addresses step after step.
def _view_at(cupy: Any, device: int, address: int, shape: tuple[int, ...], dtype: Any) -> Array:
    """It keeps no tensor alive, so it must not leave the call whose argument or result that is."""
    memory = cupy.cuda.UnownedMemory(address, math.prod(shape) * dtype.itemsize, None, device)
    return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0))


def current_stream(device: int) -> Any:
    return gpu.external_stream(torch.cuda.current_stream(device).cuda_stream)


def to_cupy(tensor: Array) -> Array:
    device = tensor.get_device()
    _numpy_dtype(tensor.dtype)  # CuPy knows bfloat16 once NumPy does.
    with torch.cuda.device(device):
        return gpu.view(tensor.detach().resolve_neg(), device)


@cache
def _numpy_dtype(dtype: torch.dtype) -> Any:
    return dtype_named(str(dtype).removeprefix("torch."))


@cache
def _torch_dtype(dtype: Any) -> torch.dtype:
    return getattr(torch, dtype.name)


def _allocate(size: int) -> Any:
    # A CUDA graph that torch captures keeps torch's memory reserved, but not that of CuPy's pool.
    cuda, device = gpu.cupy().cuda, gpu.current_device()
    tensor = torch.empty(size, dtype=torch.uint8, device=device)
    return cuda.MemoryPointer(cuda.UnownedMemory(tensor.data_ptr(), size, tensor, device), 0)
