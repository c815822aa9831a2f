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
        if gpu.is_cupy(x):
            return int(x.data.device_id)
        if hasattr(x, "__dlpack_device__"):
            kind, index = x.__dlpack_device__()
            return int(index) if kind in _DLPACK_CUDA else None
        if hasattr(x, "__cuda_array_interface__"):
            return int(gpu.view(x).device.id)
        return None

    def is_on_host(self, x: Array) -> bool:
        """Whether NumPy can read all of `x` where it is."""
        return self.device(x) is None

    def is_symbolic(self, x: Array) -> bool:
        """Whether `x` is being traced, and so has no values."""
        return False

    def needs_values(self, name: str) -> TypeError:
        """The error for a traced argument of a call that cannot be traced."""
        return TypeError(
            f"{name} is a traced {self.name} tensor, and this call needs values. "
            "Make it outside the compiled function, on the arrays that go in or come out"
        )

    def records_gradient(self, x: Array) -> bool:
        return False

    def scope(self, device: int) -> AbstractContextManager[Any]:
        """While open, CuPy works on `device`, in order with this library's own work there."""
        return gpu.use_device(device)

    def as_list(self, x: Array) -> Array:
        """A ragged tensor as the list of its images. Anything else stays as it is."""
        return x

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
        return self.unwrap(x).dtype.char in "dg"

    def to_float(self, x: Array, like: Array, wide: bool) -> Array:
        """An own or plain array as this library's float32, or float64 if `wide`, beside `like`."""
        x, dtype = gpu.move(x, self.device(like)), np.float64 if wide else np.float32
        if x.dtype == dtype:
            return x
        with np.errstate(over="ignore"):
            return x.astype(dtype)

    def namespace(self, x: Array) -> Any:
        """The `xp` with which `gpubox._formulas` works on `x`."""
        return plain_namespace(np if self.device(x) is None else gpu.cupy())

    def coordinates(self, boxes: Array) -> Any:
        """The four (...) parts of (..., 4) boxes."""
        return boxes[..., 0], boxes[..., 1], boxes[..., 2], boxes[..., 3]


@cache
def plain_namespace(module: Any) -> SimpleNamespace:
    def exp(x: Array) -> Array:
        # Float32 `exp` differs between devices in the last bit; rounded from float64 it does not.
        return module.exp(x, dtype="f8").astype(x.dtype, copy=False)

    def stack(parts: Sequence[Array], axis: int) -> Array:
        if module is not np:
            return module.stack(parts, axis)
        boxes = aligned_empty((*parts[0].shape, 4), parts[0].dtype)
        boxes[..., 0], boxes[..., 1], boxes[..., 2], boxes[..., 3] = parts
        return boxes

    names = ("minimum", "maximum", "where", "log", "arctan2")
    return SimpleNamespace(exp=exp, stack=stack, **{name: getattr(module, name) for name in names})


NUMPY_NAMESPACE = plain_namespace(np)
