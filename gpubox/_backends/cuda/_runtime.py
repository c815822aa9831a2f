"""Turning the CUDA sources into kernels, and Python values into their arguments."""

import re
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..._arrays import Array, gpu
from ._formulas import device_function

WARP = 32
MAX_GRID_X = 2**31 - 1

EXACT = ("--fmad=false",)
"""Options for kernels that give the CPU's bits, from which a fused multiply-add would depart."""
QUICK = ("-DQUICK_EXP",)
"""For the others: fused operations, and `exp` in single precision."""

_PACKAGE = Path(__file__).parents[2]
_INSTALLED = _PACKAGE / "kernels"
_SOURCES = _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent / "kernels"

C_TYPES = {
    "float16": "Half", "bfloat16": "BFloat16", "float32": "float", "float64": "double",
    "bool": "bool", "int8": "signed char", "int16": "short", "int32": "int", "int64": "i64",
    "uint8": "unsigned char", "uint16": "unsigned short", "uint32": "unsigned", "uint64": "u64",
}  # fmt: skip


@cache
def kernel(
    file: str, name: str, threads: int, options: tuple[str, ...] = EXACT, **macros: Any
) -> Any:
    """A kernel that compiles when first launched.

    A macro is a word, or a dtype for its C type. One that is a function, or a function and its
    constant arguments as pairs, is the formula for a line `#pragma formula NAME`.
    """
    formulas = {
        key: value for key, value in macros.items() if isinstance(value, tuple) or callable(value)
    }
    defines = [
        f"#define {macro} {C_TYPES[value.name] if isinstance(value, np.dtype) else value}\n"
        for macro, value in {"THREADS": threads, **macros}.items()
        if macro not in formulas
    ]

    def write_formula(line: re.Match[str]) -> str:
        """`#pragma formula module.name` names one of `gpubox._core`."""
        module, _, function = line[1].rpartition(".")
        if module:
            return device_function(
                function, getattr(import_module(f"gpubox._core.{module}"), function)
            )
        formula, *constants = given if isinstance(given := formulas[function], tuple) else (given,)
        return device_function(function, formula, **dict(constants))

    source = re.sub(r"#pragma formula (\S+)\n", write_formula, _read(_SOURCES / file, set()))
    return gpu.cupy().RawKernel("".join(defines) + source, name, ("--std=c++17", *options))


def _read(path: Path, seen: set[Path]) -> str:
    """A file with its headers pasted in, so that CuPy's disk cache sees any change to them."""
    path = path.resolve()
    if path in seen:
        return ""
    seen.add(path)
    text = path.read_text("utf-8").replace("#pragma once\n", "")
    return re.sub(r'#include "(.+)"\n', lambda line: _read(path.parent / line[1], seen), text)


def by_value(packed: bytes) -> Array:
    """The bytes of a C struct as a kernel argument."""
    return np.frombuffer(packed, f"V{len(packed)}")


def empty(shape: tuple[int, ...], dtype: Any) -> Array:
    return gpu.cupy().ndarray(shape, dtype)


def fill(array: Array, byte: int) -> Array:
    """Set every byte, by a memset and so without a kernel launch."""
    array.data.memset_async(byte, array.nbytes)
    return array


def no_finding() -> Array:
    return fill(empty((), np.uint32), 0)


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)
