"""Box arithmetic, and padding a list of images: one launch each."""

import inspect
import math
import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from ..._arrays import Array, gpu
from ..._core.arguments import contiguous
from ._runtime import C_TYPES, by_value, ceil_div, empty, kernel

_THREADS = 256
_IMAGES_PER_LAUNCH = 256  # Their addresses travel as the kernel's arguments, which hold 4 KB.


def map_rows(
    formula: Callable[..., Any],
    boxes: Sequence[Array],
    numbers: Sequence[Any],
    rows: tuple[int, ...],
    result: Array,
) -> bool:
    kinds: list[Any] = []
    arguments: list[Any] = []
    for array in boxes:
        array, repeat, period = _in_rhythm(contiguous(array, array.dtype), rows, 1)
        kinds.append(("Boxes", array.dtype))
        arguments += array, repeat, period
    for number in numbers:
        if isinstance(number, int):  # Formulas may branch on these.
            kinds.append(number)
        elif isinstance(number, float | tuple):
            kinds.append(type(number))
            arguments += number if isinstance(number, tuple) else (number,)
        else:
            number, repeat, period = _in_rhythm(number, rows, 0)
            step = number.strides[0] // number.itemsize
            kinds.append(("Numbers", number.dtype))
            arguments += number, repeat, period, step
    count = math.prod(rows)
    macros = _describe(formula, tuple(kinds))
    kernel("rows/map.cu", "map_rows", _THREADS, Real=result.dtype, **macros)(
        (ceil_div(count, _THREADS),), (_THREADS,), (*arguments, count, result)
    )
    return False


def _in_rhythm(array: Array, rows: tuple[int, ...], own_axes: int) -> tuple[Array, int, int]:
    """An operand such that row i of the result reads its row `i // repeat % period`."""
    own = array.shape[: array.ndim - own_axes]
    shape = (1,) * (len(rows) - len(own)) + own
    varying = [axis for axis, size in enumerate(shape) if size > 1] or [0]
    first, stop = varying[0], varying[-1] + 1
    if max(shape, default=1) > 1 and shape[first:stop] != rows[first:stop]:
        spread = gpu.cupy().broadcast_to(array, rows + array.shape[len(own) :])
        array, shape, stop = contiguous(spread, array.dtype), rows, len(rows)
    return array if own_axes else array.reshape(-1), math.prod(rows[stop:]), math.prod(shape)


@cache
def _describe(formula: Callable[..., Any], kinds: tuple[Any, ...]) -> dict[str, Any]:
    """The macros of kernels/rows/map.cu: its parameters, and the formula's arguments from them."""
    parameters, operands, constants = [], [], []
    names = list(inspect.signature(formula).parameters)[1:]
    for name, kind in zip(names, kinds, strict=True):
        if kind is float:
            parameters.append(f"double {name}")
            operands.append(f"Real({name})")
        elif kind is tuple:
            parameters += [f"double {name}{index}" for index in range(4)]
            operands.append(f"xyxy<Real>({name}0, {name}1, {name}2, {name}3)")
        elif isinstance(kind, int):
            constants.append((name, kind))
        else:
            sizes = [f"{name}_{size}" for size in ("repeat", "period", "step")]
            sizes = sizes if kind[0] == "Numbers" else sizes[:2]
            parameters += [f"const {C_TYPES[kind[1].name]}* {name}", *(f"i64 {x}" for x in sizes)]
            read = "number_at" if kind[0] == "Numbers" else "box_at"
            operands.append(f"{read}({name}, row, {', '.join(sizes)})")
    return {
        "PARAMETERS": ", ".join(parameters),
        "OPERANDS": ", ".join(operands),
        "apply": (formula, *constants),
    }


def pad(images: Sequence[Array], width: int) -> Array:
    """Arrays (G, ...) of one GPU as one (B, width, ...), filled up with zeros."""
    dtypes = {image.dtype for image in images}
    dtype = dtypes.pop() if len(dtypes) == 1 else np.result_type(*dtypes)
    # The copies must live until the launch is queued.
    images = [
        x if x.flags.c_contiguous and x.dtype == dtype else x.astype(dtype, "C") for x in images
    ]
    padded = empty((len(images), width, *images[0].shape[1:]), dtype)
    if not padded.size:
        return padded
    length = padded.size // len(images)
    pad_images = kernel(
        "rows/pad.cu", "pad_images", _THREADS, Element=np.dtype(f"u{dtype.itemsize}")
    )
    for start in range(0, len(images), _IMAGES_PER_LAUNCH):
        own = images[start : start + _IMAGES_PER_LAUNCH]
        spare = _IMAGES_PER_LAUNCH - len(own)
        table = struct.pack(
            f"{len(own)}Q{8 * spare}x{len(own)}I{4 * spare}x",
            *[image.data.ptr for image in own],
            *map(len, own),
        )
        pad_images(
            (ceil_div(length, _THREADS), len(own)),
            (_THREADS,),
            (by_value(table), start, length // width, length, padded),
        )
    return padded
