"""What TensorFlow, PyTorch and JAX have in common: tensors that may be traced."""

from collections.abc import Callable
from typing import Any

from . import gpu
from ._adapter import Array, State
from ._library import Library


class Framework(Library):
    """A library whose arithmetic can be recorded, for gradients or for a compiler."""

    def is_float64(self, x: Array) -> bool:
        return self.dtype_name(x) == "float64"

    def has_values(self, x: Array) -> bool:
        return not self.is_symbolic(x)

    def stream(self, scope: gpu.Scope) -> Any:
        return None

    def keep_beside(self, constant: Array, like: Array) -> Array:
        return constant

    def coordinates(self, boxes: Array) -> Any:
        return tuple(self.xp.unstack(boxes, axis=-1))

    def jit(self, function: Callable[..., Any], *arrays: Any, **constants: Any) -> Any:
        return function(self, *arrays, **constants)

    def map(self, function: Callable[..., State], *batches: Any) -> State:
        return function(*batches)

    def shortcut(
        self, allowed: Array, quick: Callable[[], Array], general: Callable[[], Array]
    ) -> Array:
        return general()

    def largest(self, x: Array, k: Array) -> Array | None:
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
