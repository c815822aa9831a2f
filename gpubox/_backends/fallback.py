"""The default backend on the host: Numba's kernels, and NumPy for one that cannot be compiled."""

import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from .._arrays import Array


class CompileError(RuntimeError):
    """A kernel cannot be compiled. Results may be half written."""


class _Plans:
    """Each backend's plan for some anchors, made when it is first needed."""

    def __init__(self, columns: Array) -> None:
        self.of = cache(lambda backend: backend.prepare(columns))


class WithFallback:
    """A `HostBackend` with the functions of `fast`."""

    prepare = _Plans

    def __init__(self, fast: Any) -> None:
        self._has_warned = False
        for name in set(fast.__all__) - {"prepare"}:
            setattr(self, name, self._guarded(fast, name))

    def _guarded(self, fast: Any, name: str) -> Callable[..., Any]:
        def run(first: Any, *rest: Any, backend: Any = fast) -> Any:
            try:
                own = first.of(backend) if type(first) is _Plans else first
                return getattr(backend, name)(own, *rest)
            except CompileError as error:
                self._warn(error)
            return run(first, *rest, backend=import_module(".numpy", __package__))

        return run

    def _warn(self, error: CompileError) -> None:
        if not self._has_warned:
            self._has_warned = True
            cause = str(error).partition("\n")[0]
            message = f"gpubox falls back to NumPy, which is slower. {cause}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
