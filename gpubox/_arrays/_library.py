"""What gpubox needs from an array library, and how NumPy and CuPy provide it."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from . import gpu
from ._adapter import Adapter, Array

_AS_THEY_ARE = "atan2", "floor", "log", "maximum", "minimum", "where"
_DLPACK_CUDA = (2, 13)  # Device and managed memory.


class Library(Adapter):
    """NumPy and CuPy, which also stand in for lists and for arrays of unknown libraries.

    A *plain* array is one of NumPy or CuPy. A device is a GPU's index, or None for the host.
    Each framework overrides what it does differently.
    """

    name = "NumPy"

    def device(self, x: Array) -> int | None:
        if isinstance(x, (np.ndarray, list, tuple)):
            return None
        if gpu.is_cupy(x):
            return x.data.device_id
        if hasattr(x, "__dlpack_device__"):
            kind, index = x.__dlpack_device__()
            return int(index) if kind in _DLPACK_CUDA else None
        if hasattr(x, "__cuda_array_interface__"):
            return gpu.interface_device(x)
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

    def scope(self, device: int) -> gpu.Scope:
        """While open, CuPy works on `device`, in order with this library's own work there."""
        return gpu.Scope(device)

    def stream(self, scope: gpu.Scope) -> Any:
        """The stream that this library's work is on, if its arrays are read where they lie."""
        return scope.cupy_stream()

    def declared_format(self, x: Array) -> tuple[str | None, Array]:
        """The box format that `x` says it has, if any, and `x` without that declaration."""
        return None, x

    def as_padded(self, x: Array) -> Array:
        """A ragged tensor that is best padded by its own library. Anything else stays as it is."""
        return x

    def as_list(self, x: Array) -> Array:
        """A ragged tensor as the list of its images. Anything else stays as it is."""
        return x

    def unwrap(self, x: Array) -> Array:
        """`x` as a plain array on its own device, sharing memory where it can."""
        if type(x) is np.ndarray:
            return x
        if (device := self.device(x)) is not None:
            return gpu.view(x, device)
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

    def keep_beside(self, constant: Array, like: Array) -> Array:
        """A NumPy array in the form to keep for many calls with arrays like this one on a GPU."""
        device: Any = self.device(like)
        with gpu.Scope(device):
            copy = gpu.move(constant, device)
            gpu.finish_work()  # Later calls may come on any other stream.
        return copy


def _exp(x: Array) -> Array:
    # Float32 `exp` differs between devices in the last bit; rounded from float64 it does not.
    return np.exp(x, dtype="f8").astype(x.dtype, copy=False)


NUMPY_NAMESPACE = SimpleNamespace(exp=_exp, **{name: getattr(np, name) for name in _AS_THEY_ARE})
"""NumPy, as far as the formulas use it."""
