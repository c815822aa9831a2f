"""Telling which library an array belongs to, without importing any."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from . import gpu
from ._adapter import Array
from ._library import Library
from ._tracers import in_torch_compile

PLAIN = Library()

_known: dict[type, Library] = dict.fromkeys((np.ndarray, list, tuple), PLAIN)


def library_of(x: Array) -> Library:
    kind = type(x)
    if kind is np.ndarray:
        return PLAIN
    if in_torch_compile():  # It would compile again whenever `_known` grows.
        return _find(x)
    return _known.get(kind) or _known.setdefault(kind, _find(x))


def _find(x: Array) -> Library:
    # Import statements, since `torch.compile` cannot follow `import_module`.
    # Only tensors may depend on `._torch`, which imports array-api-compat.
    if in_torch_compile() or isinstance(x, getattr(sys.modules.get("torch"), "Tensor", ())):
        from ._torch import LIBRARY as TORCH

        if TORCH.owns(x):
            return TORCH
    if in_torch_compile():  # It cannot follow the other frameworks' code.
        return PLAIN
    # A framework that is too old is refused on import, which other arrays must not set off.
    if (tensorflow := sys.modules.get("tensorflow")) and tensorflow.is_tensor(x):
        from ._tensorflow import LIBRARY as TENSORFLOW

        return TENSORFLOW
    if isinstance(x, getattr(sys.modules.get("jax"), "Array", ())):
        from ._jax import LIBRARY as JAX

        return JAX
    return PLAIN


def get_array_module(x: Array) -> ModuleType:
    """`cupy` if the array `x` is in GPU memory, else `numpy`. CuPy need not be installed.

    >>> gpubox.get_array_module([1, 2]).__name__
    'numpy'
    """
    return np if library_of(x).device(x) is None else gpu.cupy()


def leading_array(x: Any) -> Array:
    """The array whose library and device a call follows: `x`, or the first array in a list."""
    if isinstance(x, (list, tuple)):
        for item in x:  # torch 2.8 cannot trace `next` with a default.
            if _is_array(item):
                return item
    return x


def _is_array(x: Any) -> bool:
    return type(x) is not list and (hasattr(x, "shape") or hasattr(x, "__dlpack__"))


def to_plain(x: Any, name: str) -> Array:
    """An array, or a list of arrays of one shape, as NumPy's or CuPy's on its own device."""
    lead = leading_array(x)
    library = library_of(lead)
    if library.is_symbolic(lead):
        raise library.needs_values(name)
    if isinstance(x, np.ndarray) and np.any(getattr(x, "mask", False)):
        raise ValueError(f"{name} has masked entries, which would count. Fill or remove them first")
    try:
        if lead is x:
            return library.unwrap(x)
        parts = [gpu.move(to_plain(item, name), library.device(lead)) for item in x]
        return get_array_module(parts[0]).stack(parts)
    except ValueError as error:
        raise ValueError(f"{name} is not a regular array: {error}") from None


def to_numpy(x: Any, name: str = "the array") -> np.ndarray[Any, Any]:
    """The values of any library's array on the host, sharing memory where it can."""
    lead = leading_array(x)
    library = library_of(lead)
    device = None if library.is_symbolic(lead) else library.device(lead)
    if device is None:
        return to_plain(x, name)
    with library.scope(device):
        return gpu.move(to_plain(x, name), None)
