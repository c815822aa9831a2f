"""Where one call runs: from the caller's arrays to a backend, and back."""

from collections.abc import Callable, Sequence
from itertools import starmap
from typing import Any

import numpy as np

from .._arrays import PLAIN, Array, aligned_empty, gpu, leading_array, library_of, to_plain
from .._arrays.private import constant_under_torch_compile
from .._backends import can_run, fastest_host_backend, named_backend
from .._backends.protocol import Backend, HostBackend
from .._core.arguments import require_real


class Route:
    """The leading array's library and device decide, unless the caller names a backend or device.

    Arguments are gathered on `input_device`, worked on on `backend_device`, and results are left on
    `result_device`. Each is a GPU's index, or None for the host. While `scope` is open, GPU work
    runs on the caller's stream.
    """

    __slots__ = ("backend", "backend_device", "input_device", "library", "result_device", "scope")

    backend: Backend
    input_device: int | None
    backend_device: int | None
    result_device: int | None
    scope: Any

    def __init__(self, data: Array, backend: str | None, device: str | None = None) -> None:
        if type(data) is np.ndarray:
            self.library, here = PLAIN, None
        elif gpu.is_cupy(data):
            self.library, here = PLAIN, data.data.device_id
        else:
            data = leading_array(data)
            self.library = library_of(data)
            here = self.library.device(data)
        self.input_device = here
        self.result_device = there = here if device is None else _device_index(device, here)
        self.backend_device = self.scope = None

        if backend == "cuda" or (backend is None and there is not None):
            self.backend = named_backend("cuda")
            self.backend_device = index = _device_index("cuda", here) if there is None else there
            if here is not None:
                self.input_device = index  # CuPy works on one GPU at a time.
            # If neither end is on it, the caller's library need not even know this GPU.
            self.scope = (PLAIN if here is None and there is None else self.library).scope(index)
        else:
            backend = "numpy" if backend == "portable" else backend  # For checks and gradients.
            self.backend = fastest_host_backend() if backend is None else named_backend(backend)
            if here is not None:
                self.scope = self.library.scope(here)

    @property
    def host_backend(self) -> HostBackend:
        """The backend that checks arrays on the host."""
        host: Any = self.backend if self.backend_device is None else fastest_host_backend()
        return host

    @property
    def can_run_ahead(self) -> bool:
        """Whether a call on a GPU can return before its work is done."""
        return self.result_device is not None and self.library.stream(self.scope) is not None

    def kept(self, store: dict[Any, Any], key: Any, make: Callable[[], Any]) -> Any:
        """Something that is made once for the backend's device, and then kept in `store`."""
        key = key, self.backend_device
        if key in store:
            return store[key]
        if self.backend_device is None:
            return store.setdefault(key, make())
        return self.scope.keep(store, key, make)

    def take(self, x: Array, name: str) -> Array:
        """An argument of any library as a plain array of real numbers, on the input device."""
        device = self.input_device
        if type(x) is np.ndarray:
            is_there = device is None
        elif device is not None and (view := self.scope.view(x)) is not None:
            x, is_there = view, True
        else:
            if self.scope:
                self._order_with(x)
            x = to_plain(x, name)
            is_there = device is None and type(x) is np.ndarray
        if x.dtype.kind not in "fi":
            require_real(x, name)
        return x if is_there else gpu.move(x, device)

    def _order_with(self, x: Array) -> None:
        """Another library may still be writing `x`, on a stream of its own."""
        scope, library = self.scope, library_of(x)
        if library is not self.library or isinstance(x, (list, tuple)):
            library = library_of(x := leading_array(x))
            if library.device(x) == scope.device and (stream := library.stream(scope)):
                scope.order_with(stream)

    def to_backend(self, *arrays: Array) -> Sequence[Array]:
        """Contiguous arrays of the input device, in one copy."""
        if self.input_device == self.backend_device:
            return arrays
        return gpu.move_together(arrays, self.backend_device)

    def allocate(self, specs: Sequence[tuple[tuple[int, ...], Any]]) -> list[Array]:
        """Room for results, on the backend's device."""
        if self.scope and self.backend_device is not None:
            return self.scope.allocate(specs)
        return list(starmap(aligned_empty, specs))

    def hand_back(self, results: Sequence[Array], rows: int | None = None) -> Sequence[Array]:
        """The last results allocated, or their first `rows`, as the caller gets them."""
        stay = self.backend_device == self.result_device
        if stay and rows is None and self.library is PLAIN:
            return results
        owned = self.scope.owned_results if stay and self.scope else None
        results = owned or results
        if rows is not None:
            results = [part[:rows] for part in results]
        if not stay:
            results = [gpu.move(part, self.result_device) for part in results]
        return results if owned or self.library is PLAIN else list(map(self.library.wrap, results))


def has_kernels(tensor: Array) -> bool:
    """Whether a kernel can run on the device of a framework's tensor."""
    library = library_of(tensor)
    return library.is_on_host(tensor) or (library.device(tensor) is not None and _has_cuda())


@constant_under_torch_compile
def _has_cuda() -> bool:
    return can_run("cuda")


def check_device(device: object, backend: str | None) -> str | None:
    if device is None:
        return None
    if backend == "portable":
        raise ValueError("the portable backend stays on the device of its input: leave device out")
    name = str(device)
    if name not in ("cpu", "cuda") and not (name.startswith("cuda:") and name[5:].isdecimal()):
        raise ValueError(f"device must be None, 'cpu', 'cuda' or like 'cuda:1', got {device!r}")
    return name


def _device_index(name: str, data_device: int | None) -> Any:
    if name == "cuda":
        return gpu.current_device() if data_device is None else data_device
    return None if name == "cpu" else int(name[5:])
