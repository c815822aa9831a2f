"""CuPy working for PyTorch: on its stream, in its memory.

Inside a `Scope` the two share one stream, so an array changes hands as a bare pointer. Elsewhere
DLPack does it, which orders their streams.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, Self

import torch

from . import gpu
from ._library import Array
from ._memory import dtype_named


class Scope(gpu.Scope):
    def __enter__(self) -> Self:
        super().__enter__()
        cuda, stream = gpu.cupy().cuda, current_stream(self.device)
        # Not `with stream`: its end would forget an earlier `Stream.use()` of the caller's.
        self._outer_stream = cuda.get_current_stream()
        stream.use()
        self._allocator = cuda.using_allocator(_allocate)
        self._allocator.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._release_guests()
        self._allocator.__exit__(None, None, None)
        self._outer_stream.use()
        super().__exit__(*error)

    def _device_switch(self) -> Any:
        # CuPy's would go back to the old GPU even if that makes a context there.
        return torch.cuda.device(self.device)

    def cupy_stream(self) -> Any:
        return self._outer_stream

    def allocate(self, specs: Sequence[tuple[tuple[int, ...], Any]]) -> list[Array]:
        device, ndarray = self.device, gpu.cupy().ndarray
        self.owned_results, views = [], []
        for shape, dtype in specs:
            tensor = torch.empty(shape, dtype=_torch_dtype(dtype), device=device)
            self.owned_results.append(tensor)
            views.append(ndarray(shape, dtype, _pointer(tensor, device)))
        return views


def current_stream(device: int) -> Any:
    return gpu.external_stream(torch.cuda.current_stream(device).cuda_stream)


def to_cupy(tensor: Array) -> Array:
    device, cupy = tensor.get_device(), gpu.cupy()
    in_scope = cupy.cuda.get_allocator() is _allocate and gpu.current_device() == device
    if in_scope and tensor.is_contiguous() and not tensor.is_neg():
        return cupy.ndarray(tensor.shape, _numpy_dtype(tensor.dtype), _pointer(tensor, device))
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
    device = gpu.current_device()
    return _pointer(torch.empty(size, dtype=torch.uint8, device=device), device)


def _pointer(tensor: Array, device: int) -> Any:
    cuda = gpu.cupy().cuda
    memory = cuda.UnownedMemory(tensor.data_ptr(), tensor.nbytes, tensor, device)
    return cuda.MemoryPointer(memory, 0)
