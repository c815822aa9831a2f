"""What TensorFlow, PyTorch and JAX have in common: tensors that may be traced."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import gpu
from ._library import Array, Library

Spec = tuple[tuple[int, ...], str]  # A result's last axes, and its dtype.


class Framework(Library, ABC):
    """A library whose arithmetic can be recorded, for gradients or for a compiler.

    Beside what the formulas use, its namespace has `astype(x, name)`, `bitcast(x, name)`, and along
    the last axis of a mask `count` (which keeps the axis) and `running_count`.
    """

    @abstractmethod
    def dtype_name(self, x: Array) -> str:
        """As NumPy spells it."""

    @abstractmethod
    def convert(self, x: Array, like: Array) -> Array:
        """An own or plain array as a dense tensor that can meet `like` in arithmetic."""

    def is_float64(self, x: Array) -> bool:
        return self.dtype_name(x) == "float64"

    def to_float(self, x: Array, like: Array, wide: bool) -> Array:
        return self.namespace(like).astype(self.convert(x, like), "float64" if wide else "float32")

    def call_with_values(
        self, function: Callable[..., Sequence[Array]], specs: Sequence[Spec], *arguments: Any
    ) -> Sequence[Array]:
        """Record a call of `function` on the host, for each image of the boxes that come first."""
        raise self.needs_values("boxes")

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

    def kth_largest(self, keys: Array, k: Array) -> Array:
        """Each row's k-th largest integer as (..., 1), or the largest there can be if k is 0.

        Compilers want static sizes, which rules out selection, and their sorts are slow. So this
        builds the answer bit by bit: a bit stays if k keys still reach the number so far.
        """
        xp, limits = self.namespace(keys), np.iinfo(self.dtype_name(keys))

        def try_bit(state: tuple[Array, Array]) -> tuple[Array, Array]:
            found, bit = state
            return xp.where(xp.count(keys >= found + bit) >= k, found + bit, found), bit // 2

        zero = xp.astype(k * 0, self.dtype_name(keys))
        sign = xp.where(xp.count(keys >= 0) >= k, zero, zero + limits.min)
        return self.repeat(limits.bits - 1, try_bit, (sign, zero + 2 ** (limits.bits - 2)))[0]


def ragged_refused(padding_call: str) -> TypeError:
    return TypeError(
        f"only assignment takes ragged tensors. Use {padding_call}: rows of zeros are padding"
    )


def finish_cupy_work() -> None:
    """Wait for CuPy's current stream."""
    gpu.cupy().cuda.get_current_stream().synchronize()


def copy_out(borrowed: Array) -> Array:
    """A finished copy of a CuPy view of TensorFlow's or JAX's memory.

    Their allocators know only their own streams: once a tensor is dropped, they would hand its
    memory out again while kernels on CuPy's stream still read it.
    """
    copy = borrowed.copy()
    finish_cupy_work()
    return copy
