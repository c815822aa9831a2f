"""Finding the backends that can run here. Each is imported when first asked for."""

from functools import cache
from importlib import import_module
from typing import Any

from .._arrays.gpu import INSTALL_HINT
from .._core.types import BackendName
from .fallback import WithFallback
from .protocol import HostBackend

_REMEDIES: dict[BackendName, str] = {
    "cuda": f"it needs an NVIDIA GPU and its driver; {INSTALL_HINT}",
    "numba": "install it with `pip install numba`",
    "numpy": "",
    "portable": "",
}


@cache
def _load(name: BackendName) -> tuple[Any, str | None]:
    """A backend, or why there is none."""
    try:
        backend = import_module(f".{name}", __package__)
        if name == "cuda":
            backend.require_device()
        return backend, None
    except Exception as error:  # A broken binary package can raise anything.
        cause = str(error).strip().partition("\n")[0]
        remedy = "" if INSTALL_HINT in cause else f"; {_REMEDIES[name]}"
        return None, f"{type(error).__name__}: {cause}{remedy}"


def can_run(name: str) -> bool:
    return _load(name)[1] is None


def named_backend(name: str) -> Any:
    if not isinstance(name, str) or name not in _REMEDIES:
        raise ValueError(f"backend must be None or one of {list(_REMEDIES)}, got {name!r}")
    backend, problem = _load(name)
    if problem:
        raise RuntimeError(f"the {name} backend cannot run: {problem}")
    return backend


@cache
def fastest_host_backend() -> HostBackend:
    numba, problem = _load("numba")
    backend: Any = named_backend("numpy") if problem else WithFallback(numba)
    return backend


def backend_problems() -> dict[BackendName, str | None]:
    """For each backend, why it cannot run here, or None if it can."""
    return {name: _load(name)[1] for name in _REMEDIES}


def available_backends() -> list[BackendName]:
    """The backends that can run here, fastest first.

    >>> "numpy" in gpubox.available_backends()
    True
    """
    return [name for name, problem in backend_problems().items() if problem is None]
