"""CuPy's part in conversion: views of GPU memory, and copies to and from it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np

from ._memory import aligned_empty

INSTALL_HINT = "install CuPy with the extra `cuda12` (beside TensorFlow) or `cuda13`"


@cache
def cupy() -> Any:
    try:
        import cupy
    except Exception as error:
        raise RuntimeError(f"GPU work needs CuPy ({error}): {INSTALL_HINT}") from error
    return cupy


def current_device() -> int:
    return int(cupy().cuda.runtime.getDevice())


def use_device(device: int) -> AbstractContextManager[Any]:
    return cupy().cuda.Device(device)


def view(x: Any) -> Any:
    """GPU memory of any library as a CuPy array."""
    if isinstance(x, cupy().ndarray):
        return x
    return cupy().from_dlpack(x) if hasattr(x, "__dlpack__") else cupy().asarray(x)


def move(plain: Any, device: int | None) -> Any:
    """A NumPy or CuPy array on `device`. A copy to the host waits for the GPU."""
    if not isinstance(plain, np.ndarray):
        if plain.device.id == device:
            return plain
        plain = plain.get(out=aligned_empty(plain.shape, plain.dtype))
    if device is None:
        return plain
    with use_device(device):
        return cupy().asarray(plain)


def move_together(arrays: Sequence[Any], device: int | None) -> Sequence[Any]:
    """`move` for contiguous arrays that are all in one place."""
    return [move(array, device) for array in arrays]
