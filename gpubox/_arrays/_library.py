"""What gpubox needs from an array library, and how NumPy and CuPy provide it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from . import gpu
from ._memory import aligned_empty

Array: TypeAlias = Any

_DLPACK_CUDA = (2, 13)  # Device and managed memory.


class Library:
    """NumPy and CuPy, which also stand in for lists and for arrays of unknown libraries.

    A *plain* array is one of NumPy or CuPy. A device is a GPU's index, or None for the host.
    Each framework overrides what it does differently.
    """

    name = "NumPy"

    def device(self, x: Array) -> int | None:
        if isinstance(x, np.ndarray | list | tuple):
            return None
        if hasattr(x, "__dlpack_device__"):
            kind, index = x.__dlpack_device__()
            return int(index) if kind in _DLPACK_CUDA else None
        if hasattr(x, "__cuda_array_interface__"):
            return int(gpu.view(x).device.id)
        return None

    def is_symbolic(self, x: Array) -> bool:
        """Whether `x` is being traced, and so has no values."""
        return False

    def records_gradient(self, x: Array) -> bool:
        return False

    def scope(self, device: int) -> AbstractContextManager[Any]:
        """While open, CuPy works on `device`, in order with this library's own work there."""
        return gpu.use_device(device)

    def unwrap(self, x: Array) -> Array:
        """`x` as a plain array on its own device, sharing memory where it can."""
        if type(x) is np.ndarray:
            return x
        if self.device(x) is not None:
            return gpu.view(x)
        if hasattr(x, "__dlpack__") and not hasattr(x, "__array__"):
            return np.from_dlpack(x)
        return np.asarray(x)

    def wrap(self, plain: Array) -> Array:
        """A plain array that nobody else holds, as one of this library on the same device."""
        return plain

    def owns(self, x: Array) -> bool:
        """Whether `x` can go into this library's arithmetic as it is."""
        return False

    def is_float64(self, x: Array) -> bool:
        return bool(self.unwrap(x).dtype == np.float64)

    def to_float(self, x: Array, like: Array, wide: bool) -> Array:
        """An own or plain array as this library's float32, or float64 if `wide`, beside `like`."""
        return gpu.move(x, self.device(like)).astype("f8" if wide else "f4", copy=False)

    def namespace(self, x: Array) -> Any:
        """The `xp` with which `gpubox._formulas` works on `x`."""
        return plain_namespace(np if self.device(x) is None else gpu.cupy())


@cache
def plain_namespace(module: Any) -> SimpleNamespace:
    def exp(x: Array) -> Array:
        # Float32 `exp` differs between devices in the last bit; rounded from float64 it does not.
        return module.exp(x, dtype="f8").astype(x.dtype, copy=False)

    def stack(parts: Sequence[Array], axis: int) -> Array:
        if module is not np:
            return module.stack(parts, axis)
        return np.stack(parts, axis, out=aligned_empty((*parts[0].shape, 4), parts[0].dtype))

    names = ("minimum", "maximum", "where", "log", "arctan2")
    return SimpleNamespace(exp=exp, stack=stack, **{name: getattr(module, name) for name in names})
