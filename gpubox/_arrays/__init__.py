"""The one layer that takes arrays from the caller's library and hands results back in it."""

from ._adapter import CUPY, Adapter, Array
from ._framework import Framework
from ._library import NUMPY_NAMESPACE, Library
from ._memory import aligned, aligned_empty, dtype_named
from ._recognise import (
    PLAIN,
    get_array_module,
    leading_array,
    library_of,
    to_numpy,
    to_plain,
)
from ._tracers import in_torch_compile, no_compilers
from .private import no_autograph

__all__ = [
    "CUPY",
    "NUMPY_NAMESPACE",
    "PLAIN",
    "Adapter",
    "Array",
    "Framework",
    "Library",
    "aligned",
    "aligned_empty",
    "dtype_named",
    "get_array_module",
    "in_torch_compile",
    "leading_array",
    "library_of",
    "no_autograph",
    "no_compilers",
    "to_numpy",
    "to_plain",
]
