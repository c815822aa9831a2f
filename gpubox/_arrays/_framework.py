"""What TensorFlow, PyTorch and JAX have in common: tensors that may be traced."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from . import gpu
from ._library import Array, Library


class Framework(Library, ABC):
    """A library whose arithmetic can be recorded, for gradients or for a compiler."""

    xp: Any
    """Its array API namespace, at least as far as gpubox uses that standard."""

    @abstractmethod
    def dtype_name(self, x: Array) -> str:
        """As NumPy spells it."""

    @abstractmethod
    def convert(self, x: Array, like: Array) -> Array:
        """An own or plain array as a dense tensor that can meet `like` in arithmetic."""

    @abstractmethod
    def reinterpret(self, x: Array, dtype: Any) -> Array:
        """The bits of `x` as another of `xp`'s dtypes, with no gradient."""

    @abstractmethod
    def stop_gradient(self, x: Array) -> Array: ...

    @abstractmethod
    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        """Of the softmax along the last axis. A label past its end gives NaN, or an error."""

    def is_float64(self, x: Array) -> bool:
        return self.dtype_name(x) == "float64"

    def stream(self, scope: gpu.Scope) -> Any:
        return None

    def keep_beside(self, constant: Array, like: Array) -> Array:
        return constant

    def coordinates(self, boxes: Array) -> Any:
        """The four (...) parts of (..., 4) boxes."""
        return tuple(self.xp.unstack(boxes, axis=-1))

    def stage(self, function: Callable[..., Array], *tensors: Array, **constants: Any) -> Array:
        """`function(self, *tensors, **constants)`, which may use 64-bit types and control flow."""
        return function(self, *tensors, **constants)

    def repeat(self, times: int, step: Callable[[Any], Any], state: Any) -> Any:
        for _ in range(times):
            state = step(state)
        return state

    def shortcut(
        self, allowed: Array, quick: Callable[[], Array], general: Callable[[], Array]
    ) -> Array:
        """`general()`, for which `quick()` may stand in when all of `allowed` is true."""
        return general()

    def top_k(self, x: Array, k: Array) -> Array | None:
        """Each row's `max(k)` largest values, falling, or None if sizes must be static."""
        return None


def ragged_refused(padding_call: str) -> TypeError:
    return TypeError(
        f"only assignment takes ragged tensors. Use {padding_call}: rows of zeros are padding"
    )


def copy_out(borrowed: Array) -> Array:
    """A finished copy of a CuPy view of TensorFlow's or JAX's memory.

    Their allocators know only their own streams: once a tensor is dropped, they would hand its
    memory out again while kernels on CuPy's stream still read it.
    """
    copy = borrowed.copy()
    gpu.finish_work()
    return copy
