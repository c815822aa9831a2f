"""Turning the CUDA sources into kernels, and Python values into their arguments."""

import re
import struct
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..._arrays import Array, gpu

cupy = gpu.cupy()

WARP = 32
MAX_GRID_X = 2**31 - 1

_PACKAGE = Path(__file__).parents[2]
_INSTALLED = _PACKAGE / "kernels"
_SOURCES = _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent / "kernels"

_OPTIONS = ("--std=c++17", "--fmad=false")  # A fused multiply-add would round unlike the CPU.
_C_TYPES = {"f4": "float", "f8": "double", "i1": "signed char", "i4": "int", "i8": "long long"}


@cache
def kernel(file: str, name: str, threads: int, **macros: Any) -> Any:
    """A kernel that compiles when first launched. A macro is a word, or a dtype for its C type."""
    defines = [
        f"#define {macro} {_C_TYPES[value.str[1:]] if isinstance(value, np.dtype) else value}\n"
        for macro, value in {"THREADS": threads, **macros}.items()
    ]
    return cupy.RawKernel("".join(defines) + _read_source(file, set()), name, _OPTIONS)


def _read_source(file: str, seen: set[str]) -> str:
    """A file with its headers pasted in, so that CuPy's disk cache sees any change to them."""
    if file in seen:
        return ""
    seen.add(file)
    text = (_SOURCES / file).read_text("utf-8").replace("#pragma once\n", "")
    return re.sub(r'#include "(.+)"\n', lambda include: _read_source(include[1], seen), text)


def by_value(layout: str, *fields: float) -> Array:
    """A C struct of 16-byte alignment as a kernel argument. `layout` is a `struct` format."""
    packed = struct.pack(layout, *fields)
    packed += bytes(-len(packed) % 16)
    return np.frombuffer(packed, f"V{len(packed)}")


def filled(shape: tuple[int, ...], dtype: Any, byte: int) -> Array:
    """An array with every byte set, by a memset and so without a kernel launch."""
    array = cupy.empty(shape, dtype)
    array.data.memset_async(byte, array.nbytes)
    return array


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)
