"""Checks and casts of single arguments, shared by the public functions."""

import math
import operator
from collections.abc import Collection
from typing import Any

import numpy as np

from .._arrays import Array
from .formulas import Box

BOOL, INT32, INT64, FLOAT32, FLOAT64 = map(np.dtype, ("?", "i4", "i8", "f4", "f8"))
INDEX_LIMIT = 2**31 - 2**20  # Kernels index an axis in int32, and may step a little past its end.


def require_real(plain: Array, name: str) -> Array:
    if plain.dtype.kind in "fiub" or plain.dtype.name == "bfloat16":
        return plain
    raise TypeError(f"{name} must hold real numbers, got dtype {plain.dtype}")


def require_boxes(shape: tuple[Any, ...], name: str) -> None:
    if not shape or shape[-1] not in (4, None):
        raise ValueError(f"{name} must have 4 coordinates on its last axis, got shape {shape}")


def same_shape(a: tuple[Any, ...], b: tuple[Any, ...]) -> bool:
    """Whether two shapes can be equal. While tracing, a size of None is unknown."""
    return a == b or (
        len(a) == len(b)
        and all(x is None or y is None or x == y for x, y in zip(a, b, strict=True))
    )


def known_size(shape: tuple[Any, ...]) -> int:
    """The least number of elements, where a size of None is unknown."""
    return math.prod([1 if size is None else size for size in shape])


def require_indexable(count: int, what: str) -> None:
    if count > INDEX_LIMIT:
        raise ValueError(f"{count:,} {what} are too many: the limit is {INDEX_LIMIT:,}")


def contiguous(plain: Array, dtype: Any) -> Array:
    """`plain` in C order as `dtype`. A value that is too large for a float becomes infinite."""
    if plain.dtype == dtype and (flags := plain.flags).c_contiguous:
        # CUDA kernels load a box at a time, so a view must start on a box's boundary.
        is_aligned = flags.aligned if type(plain) is np.ndarray else plain.data.ptr % 16 == 0
        if is_aligned:
            return plain
    with np.errstate(all="ignore"):
        return plain.astype(dtype, order="C")


def is_half(dtype: np.dtype[Any]) -> bool:
    """Whether it is half precision or bfloat16."""
    return dtype.itemsize == 2 and dtype.kind in "fV" and dtype.isnative


def readable_floats(plain: Array, otherwise: Any) -> Array:
    """Contiguous half precision or bfloat16 as it is, and anything else as `otherwise`."""
    return contiguous(plain, plain.dtype if is_half(plain.dtype) else otherwise)


def number(value: Any, name: str, low: float = 0.0, high: float = 1.0) -> float:
    """A finite number within `low..high`."""
    converted = _to_float(value, name)
    if not (low <= converted <= high and converted < math.inf):
        wanted = f"within {low:g}..{high:g}" if high < math.inf else f"finite and at least {low:g}"
        raise ValueError(f"{name} must be {wanted}, got {value}")
    return converted


def _to_float(value: Any, name: str) -> float:
    if isinstance(value, (int, float)):
        return float(value) if abs(value) < 1e308 else math.inf
    is_scalar = hasattr(value, "__float__") and getattr(value, "shape", ()) == ()
    if not is_scalar or isinstance(value, (str, np.complexfloating)):
        raise TypeError(f"{name} must be a number, got {value!r}")
    return float(value)


def whole_number(value: Any, name: str, low: int) -> int:
    try:
        whole = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None
    if whole < low:
        raise ValueError(f"{name} must be at least {low}, got {whole}")
    return whole


def one_of(value: Any, choices: Collection[Any], name: str) -> None:
    # Dynamo in torch 2.8 cannot trace a union of types.
    if not isinstance(value, (str, type(None))) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, got {value!r}")


def _numbers(values: Any, name: str) -> tuple[float, ...]:
    try:
        return tuple([_to_float(value, name) for value in values])
    except TypeError:
        raise TypeError(f"{name} must be a sequence of numbers, got {values!r}") from None


def check_variances(variances: Any) -> Box:
    values = _numbers(variances, "variances")
    if len(values) != 4:
        raise ValueError(f"variances must be 4 numbers, got {len(values)}")
    if not all(1e-37 < value <= 1 for value in values):
        raise ValueError(
            f"variances must be above 0 and at most 1, got {values}. Weights such as "
            "(10, 10, 5, 5) are their reciprocals: pass (0.1, 0.1, 0.2, 0.2)"
        )
    return values


def height_and_width(image_shape: Any, name: str = "image_shape") -> tuple[float, float]:
    values = _numbers(image_shape, name)
    if len(values) not in (2, 3) or not all(0 < value < math.inf for value in values):
        raise ValueError(
            f"{name} must be (height, width) or (height, width, channels), all above 0, "
            f"got {tuple(image_shape)}"
        )
    if len(values) == 3 and values[0] <= 4 < values[2]:
        raise ValueError(f"{name} {tuple(image_shape)} seems channels-first: pass (height, width)")
    return values[0], values[1]


def iou_above(threshold: Any) -> float:
    """The float32 that a float32 IoU exceeds exactly when it exceeds `threshold` in float64."""
    exact = number(threshold, "iou_threshold")
    rounded = np.float32(exact)
    return float(rounded if float(rounded) <= exact else np.nextafter(rounded, np.float32(0)))
