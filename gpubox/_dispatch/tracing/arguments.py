"""Arguments as a flat list of tensors, which is what graphs take, and back."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, dtype_named, library_of
from ..operation import Operation, Spec


class ShapeDtype(NamedTuple):
    """What is known of an array while tracing."""

    shape: tuple[Any, ...]
    dtype: np.dtype[Any]


def flatten(x: Any, is_tensor: Callable[[Any], bool], tensors: list[Array]) -> Any:
    """`x` with each tensor, also in lists, moved to `tensors` and replaced by its place there."""
    if isinstance(x, (list, tuple)):
        return [flatten(item, is_tensor, tensors) for item in x]
    if x is None or not is_tensor(x):
        return x
    tensors.append(x)
    return {"tensor": len(tensors) - 1}


def unflatten(structure: Any, values: Sequence[Array]) -> Any:
    if isinstance(structure, list):
        return [unflatten(item, values) for item in structure]
    return values[structure["tensor"]] if isinstance(structure, dict) else structure


def shape_dtype(x: Any) -> Any:
    """For a list of (G, 4) images, that of the padded batch."""
    if x is None:
        return None
    if isinstance(x, (list, tuple)):
        inner = shape_dtype(x[0]) if x else ShapeDtype((4,), np.dtype(np.float32))  # No rows.
        if len(inner.shape) == 2:
            counts = [shape_dtype(image).shape[0] for image in x]
            longest = None if any(count is None for count in counts) else reduce(larger, counts)
            return ShapeDtype((len(x), longest, inner.shape[1]), inner.dtype)
        return ShapeDtype((len(x), *inner.shape), inner.dtype)
    library: Any = library_of(x)
    if library.owns(x):
        return ShapeDtype(tuple(x.shape), dtype_named(library.dtype_name(x)))
    array = library.unwrap(x)
    return ShapeDtype(array.shape, array.dtype)


def larger(a: Any, b: Any) -> Any:
    # `max` would compare symbolic sizes, and the graph would then hold only for their order.
    return (a + b + abs(a - b)) // 2


def result_specs(operation: Operation, given: Sequence[Any]) -> Sequence[Spec]:
    """For tracers that know all sizes. Lists are checked when the graph runs."""
    shapes = [shape_dtype(x) for x in given]
    if not any(isinstance(x, (list, tuple)) for x in given):
        operation.check_shapes(*shapes)
    return operation.results(*shapes)
