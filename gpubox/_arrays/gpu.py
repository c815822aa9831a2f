"""CuPy's part in conversion: views of GPU memory, and copies to and from it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np

from ._memory import ALIGNMENT, aligned_empty

INSTALL_HINT = "install CuPy with the extra `cuda12` (beside TensorFlow) or `cuda13`"

_PACKING_LIMIT = 1 << 20  # Above this many bytes, the extra host copy costs more than it saves.


@cache
def cupy() -> Any:
    try:
        import cupy
    except Exception as error:
        raise RuntimeError(f"GPU work needs CuPy ({error}): {INSTALL_HINT}") from error
    return cupy


def is_cupy(x: Any) -> bool:
    """Whether `x` is a CuPy array, which takes no import of CuPy to tell."""
    return type(x).__module__ == "cupy"


def current_device() -> int:
    return int(cupy().cuda.runtime.getDevice())


def use_device(device: int) -> AbstractContextManager[Any]:
    return cupy().cuda.Device(device)


def view(x: Any) -> Any:
    """GPU memory of any library as a CuPy array that is safe to read on CuPy's current stream."""
    if is_cupy(x):
        return x
    return cupy().from_dlpack(x) if hasattr(x, "__dlpack__") else cupy().asarray(x)


def move(plain: Any, device: int | None) -> Any:
    """A NumPy or CuPy array on `device`. A copy from a GPU waits for it."""
    if not isinstance(plain, np.ndarray):
        if plain.data.device_id == device:
            return plain
        with plain.device:
            plain = plain.get(out=aligned_empty(plain.shape, plain.dtype))
    if device is None:
        return plain
    with use_device(device):
        return cupy().asarray(plain)


def move_together(arrays: Sequence[Any], device: int | None) -> Sequence[Any]:
    """`move` for contiguous arrays that are all in one place: one upload, or one wait."""
    *starts, size = accumulate((a.nbytes + -a.nbytes % ALIGNMENT for a in arrays), initial=0)
    from_host = isinstance(arrays[0], np.ndarray)
    if len(arrays) == 1 or not 0 < size <= _PACKING_LIMIT or from_host == (device is None):
        return [move(array, device) for array in arrays]
    places = list(zip(arrays, starts, strict=True))
    return _upload(places, size, device) if from_host else _download(places, size)


def _upload(places: list[tuple[Any, int]], size: int, device: int | None) -> list[Any]:
    packed = np.zeros(size, np.uint8)
    for array, start in places:
        np.ndarray(array.shape, array.dtype, packed, start)[...] = array
    memory = move(packed, device).data
    return [cupy().ndarray(array.shape, array.dtype, memory + start) for array, start in places]


def _download(places: list[tuple[Any, int]], size: int) -> list[Any]:
    with places[0][0].device:
        # A copy to ordinary memory would wait even if asked not to.
        pinned = np.frombuffer(cupy().cuda.alloc_pinned_memory(size), np.uint8, size)
        copies = [
            array.get(out=np.ndarray(array.shape, array.dtype, pinned, start), blocking=False)
            for array, start in places
        ]
        cupy().cuda.get_current_stream().synchronize()
    return copies
