"""Where one call runs: from the caller's arrays to a backend, and back."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import numpy as np

from .._arrays import Array, gpu, leading_array, library_of, to_plain
from .._backends import fastest_host_backend, named_backend
from .._backends.protocol import Backend, HostBackend
from .._core.arguments import require_real

Device = int | Literal["cpu", "cuda"]

_NO_SCOPE = nullcontext()


class Route:
    """The data argument's library and device decide, unless the caller names a backend or device.

    Arguments are gathered where the data is (`source`), moved to where the backend runs (`site`),
    and results are left at `destination`. Each is a GPU's index, or None for the host.
    """

    __slots__ = ("backend", "destination", "library", "site", "source")

    def __init__(self, data: Array, backend: str | None, device: Device | None = None) -> None:
        data = leading_array(data)
        self.library = library_of(data)
        self.source = self.destination = self.library.device(data)
        if device is not None:
            self.destination = None if device == "cpu" else self._pick_gpu(device)
        if backend is None and self.destination is not None:
            backend = "cuda"
        self.backend: Backend = (
            fastest_host_backend() if backend is None else named_backend(backend)
        )
        self.site = self._pick_gpu(self.destination) if backend == "cuda" else None
        if self.source is not None and self.site is not None:
            self.source = self.site  # CuPy works on one GPU at a time.

    def _pick_gpu(self, wish: Device | None) -> int:
        if isinstance(wish, int):
            return wish
        return gpu.current_device() if self.source is None else self.source

    @property
    def host_backend(self) -> HostBackend:
        """The backend that gathers facts for the input checks."""
        host: Any = self.backend if self.site is None else fastest_host_backend()
        return host

    def scope(self) -> AbstractContextManager[Any]:
        """Open this around the call, so that GPU work runs on the caller's stream."""
        device = self.source if self.site is None else self.site
        if device is None:
            return _NO_SCOPE
        if self.source is None and self.destination is None:
            return gpu.use_device(device)  # The caller's library need not even know this GPU.
        return self.library.scope(device)

    def take(self, x: Array, name: str) -> Array:
        """An argument of any library as a plain array of real numbers, where the data is."""
        if type(x) is not np.ndarray or self.source is not None:
            x = gpu.move(require_real(to_plain(x, name), name), self.source)
        return require_real(x, name)

    def to_host(self, *arrays: Array) -> Sequence[Array]:
        return arrays if self.source is None else gpu.move_together(arrays, None)

    def to_site(self, *arrays: Array) -> Sequence[Array]:
        return arrays if self.source == self.site else gpu.move_together(arrays, self.site)

    def give(self, result: Array) -> Array:
        """A backend's result as the caller gets it."""
        if self.site != self.destination:
            result = gpu.move(result, self.destination)
        return self.library.wrap(result)

    def give_empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """A result without elements, for which no backend is called."""
        return self.library.wrap(gpu.move(np.empty(shape, dtype), self.destination))


def parse_device(device: object) -> Device | None:
    if device is None:
        return None
    name = str(device)
    if name == "cpu":
        return "cpu"
    if name == "cuda":
        return "cuda"
    if name.startswith("cuda:") and name[5:].isdecimal():
        return int(name[5:])
    raise ValueError(f"device must be None, 'cpu', 'cuda' or like 'cuda:1', got {device!r}")
