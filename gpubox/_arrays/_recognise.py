"""Telling which library an array belongs to, without importing any."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from . import gpu
from ._library import Array, Library

PLAIN = Library()

_known: dict[type, Library] = dict.fromkeys((np.ndarray, list, tuple), PLAIN)


def library_of(x: Array) -> Library:
    try:
        return _known[type(x)]
    except KeyError:
        return _known.setdefault(type(x), _find(x))


def _find(x: Array) -> Library:
    # Import statements, since `torch.compile` cannot follow `import_module`.
    if sys.modules.get("torch"):
        from ._torch import LIBRARY as TORCH

        if TORCH.owns(x):
            return TORCH
    if sys.modules.get("tensorflow"):
        from ._tensorflow import LIBRARY as TENSORFLOW

        if TENSORFLOW.owns(x):
            return TENSORFLOW
    if sys.modules.get("jax"):
        from ._jax import LIBRARY as JAX

        if JAX.owns(x):
            return JAX
    return PLAIN


def get_array_module(x: Array) -> ModuleType:
    """`cupy` for an array in GPU memory, else `numpy`. CuPy need not be installed.

    >>> gpubox.get_array_module([1, 2]).__name__
    'numpy'
    """
    return np if library_of(x).device(x) is None else gpu.cupy()


def to_numpy(x: Array) -> np.ndarray[Any, Any]:
    """The values of any library's array on the host, sharing memory where it can."""
    library = library_of(x)
    if library.is_symbolic(x):
        raise library.needs_values("the array")
    device = library.device(x)
    if device is None:
        return library.unwrap(x)
    with library.scope(device):
        return gpu.move(library.unwrap(x), None)
