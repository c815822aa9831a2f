"""CuPy's part in conversion: devices, streams, views of GPU memory, and copies."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import accumulate, starmap
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from ._memory import ALIGNMENT, aligned_empty

INSTALL_HINT = (
    "install gpubox with the extra `cuda12` or `cuda13`: the one that matches "
    "`torch.version.cuda`, or `cuda12` beside TensorFlow or on a V100"
)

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


class Scope:
    """While open, CuPy works on one GPU, on its own current stream and in its own memory."""

    owned_results: list[Any] | None = None
    """The last arrays from `allocate` as the caller's library holds them, if that is not CuPy."""
    _guests: tuple[Any, ...] = ()
    _switch: Any = None
    _uploads: tuple[Any, ...] = ()

    def __init__(self, device: int) -> None:
        self.device = device

    def __enter__(self) -> Self:
        if cupy().cuda.runtime.getDevice() != self.device:
            self._switch = self._device_switch()
            self._switch.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        try:
            if self._guests:
                self._release_guests()
            if self._uploads and not error[0]:
                self.synchronize()
        finally:
            self._restore()
            if self._switch:
                self._switch.__exit__(*error)

    def _restore(self) -> None:
        """Undo what a subclass has changed on entering."""

    def keep(self, store: dict[Any, Any], key: Any, upload: Callable[[], Any]) -> Any:
        """Something that outlives this scope, and is put in `store` once the GPU has it.

        Later calls may come on any stream. So the scope synchronizes, at the latest as it ends.
        """
        with cupy().cuda.using_allocator(self._cupy_allocator()):
            uploaded = upload()
        self._uploads += ((store, key, uploaded),)
        return uploaded

    def _cupy_allocator(self) -> Any:
        return cupy().cuda.get_allocator()

    def synchronize(self) -> None:
        finish_work()
        for store, key, uploaded in self._uploads:
            store.setdefault(key, uploaded)
        self._uploads = ()

    def _release_guests(self) -> None:
        # Without this, their allocators could hand out again what these kernels still read.
        for stream in self._guests:
            stream.wait_event(cupy().cuda.get_current_stream().record())
        self._guests = ()

    def _device_switch(self) -> Any:
        return cupy().cuda.Device(self.device)

    def cupy_stream(self) -> Any:
        """The stream that the caller's own CuPy code runs on."""
        return cupy().cuda.get_current_stream()

    def order_with(self, stream: Any) -> None:
        """Put this scope's work after what `stream` holds now, and before what it gets later."""
        own = cupy().cuda.get_current_stream()
        if all(stream.ptr != known.ptr for known in (own, *self._guests)) and not (
            own.is_capturing()  # A graph cannot wait for work outside it.
        ):
            own.wait_event(stream.record())
            self._guests += (stream,)

    def allocate(self, specs: Sequence[tuple[tuple[int, ...], Any]]) -> list[Any]:
        return list(starmap(cupy().ndarray, specs))

    def view(self, x: Any) -> Any:
        """An array like the call's leading one as CuPy's, if that takes no more than a look."""
        return x if type(x) is cupy().ndarray and x.data.device_id == self.device else None


@lru_cache(maxsize=64)
def external_stream(handle: int) -> Any:
    """Another library's stream as CuPy's."""
    return cupy().cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))


def interface_device(x: Any) -> int:
    """The GPU of an array with `__cuda_array_interface__`, which does not say."""
    address = x.__cuda_array_interface__["data"][0]
    return cupy().cuda.runtime.pointerGetAttributes(address).device if address else current_device()


def view(x: Any, device: int) -> Any:
    """GPU memory of any library as a CuPy array that is safe to read on CuPy's current stream."""
    if is_cupy(x):
        return x
    with Scope(device):  # `asarray` would copy it to the current GPU.
        return cupy().from_dlpack(x) if hasattr(x, "__dlpack__") else cupy().asarray(x)


def move(plain: Any, device: int | None) -> Any:
    """A NumPy or CuPy array on `device`. A copy from a GPU synchronizes.

    The caller may overwrite a host array as soon as this returns.
    """
    if not isinstance(plain, np.ndarray):
        if plain.data.device_id == device:
            return plain
        with Scope(plain.data.device_id):
            plain = plain.get(out=aligned_empty(plain.shape, plain.dtype))
    if device is None:
        return plain
    with Scope(device):
        # CuPy copies ordinary memory aside at once, but reads pinned memory when the stream does.
        is_pinned = plain.size and cupy().cuda.runtime.pointerGetAttributes(plain.ctypes.data).type
        return cupy().asarray(plain.copy() if is_pinned else plain)


def is_capturing() -> bool:
    return bool(cupy().cuda.get_current_stream().is_capturing())


def finish_work() -> None:
    """Wait for CuPy's current stream."""
    cupy().cuda.get_current_stream().synchronize()


def move_together(arrays: Sequence[Any], device: int | None) -> Sequence[Any]:
    """`move` for contiguous arrays in one place: one upload, or one download. None stays None."""
    if any(array is None for array in arrays):
        moved = iter(move_together([array for array in arrays if array is not None], device))
        return [None if array is None else next(moved) for array in arrays]
    *starts, size = accumulate((a.nbytes + -a.nbytes % ALIGNMENT for a in arrays), initial=0)
    from_host = isinstance(arrays[0], np.ndarray)
    if len(arrays) == 1 or not 0 < size <= _PACKING_LIMIT or from_host == (device is None):
        return [move(array, device) for array in arrays]
    if from_host:
        return _upload(list(zip(arrays, starts, strict=True)), size, device)
    with Scope(arrays[0].data.device_id):
        copies = list(map(start_download, arrays))
        finish_work()
    return copies


def _upload(places: list[tuple[Any, int]], size: int, device: int | None) -> list[Any]:
    packed = np.zeros(size, np.uint8)
    for array, start in places:
        np.ndarray(array.shape, array.dtype, packed, start)[...] = array
    memory = move(packed, device).data
    return [cupy().ndarray(array.shape, array.dtype, memory + start) for array, start in places]


def start_download(array: Any) -> Any:
    """A host copy of a contiguous array, which is filled when its stream next synchronizes."""
    # A copy to ordinary memory would synchronize even if asked not to.
    pinned = cupy().cuda.alloc_pinned_memory(max(array.nbytes, 1))
    return array.get(out=np.ndarray(array.shape, array.dtype, pinned), blocking=False)
