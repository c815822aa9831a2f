"""Running an operation in the caller's own library, on the caller's device."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import reduce
from typing import Any

import numpy as np

from .._arrays import CUPY, PLAIN, Adapter, Array, Framework, library_of, to_numpy
from .._backends.protocol import Batch
from .._core.arguments import same_shape
from .batch import is_ragged
from .operands import as_operand, stack_tensors
from .operation import Operation, execute
from .route import Route
from .tracing.arguments import ShapeDtype, larger


def run_portable(operation: Operation, like: Array, given: Sequence[Any]) -> Sequence[Array]:
    """In the library and on the device of `like`."""
    library: Any = library_of(like)
    if library is not PLAIN:
        return on_arrays(operation, library, as_tensors(operation, library, like, given))
    route = Route(like, "numpy")
    with route.scope or nullcontext(), np.errstate(all="ignore"):
        arrays = operation.take(route, *given)
        operation.check_shapes(*arrays)
        return on_arrays(operation, PLAIN if route.input_device is None else CUPY, arrays)


def on_arrays(operation: Operation, library: Adapter, arrays: Sequence[Array]) -> Sequence[Array]:
    """Bad input is refused if it has values, and otherwise poisons the results."""
    is_one_image = operation.takes_one_image and len(arrays[0].shape) == 2
    batch = [x[None] if is_one_image and x is not None else x for x in arrays]
    results = operation.portable(library, *batch)
    is_empty = not operation.has_varying_length and 0 in _known(results[0])
    # A tracer may lie beside plain arrays, and under `jit` plain arrays give tracers.
    has_values = all(library.has_values(x) for x in (*arrays, *results) if x is not None)
    can_tell = not is_empty and (has_values or operation.poison)
    verdict = operation.judge(library, *batch) if can_tell else None
    if verdict and has_values:
        if any(bool(shown) for shown in verdict if shown is not None):
            execute(operation, [x if x is None else to_numpy(x) for x in arrays])  # For the words.
    elif verdict and verdict.is_refused is not None:
        results = [
            part if value is None else library.xp.where(verdict.is_refused, value, part)
            for part, value in zip(results, operation.poison, strict=True)
        ]
    return [part[0] for part in results] if is_one_image else results


def as_tensors(
    operation: Operation, framework: Framework, like: Array, given: Sequence[Any]
) -> list[Array]:
    """The arguments as a framework's dense tensors beside `like`, with their shapes checked."""

    def convert(x: Any, name: str) -> Array:
        return framework.convert(as_operand(framework, stack_tensors(x, name), name), like)

    tensors, counts = [], None
    for name, x in zip(operation.arguments, given, strict=True):
        if name in operation.ragged:
            own = library_of(x)
            x = own.as_list(own.as_padded(x))
        if name == "labels" and counts is not None and isinstance(x, (list, tuple)):
            images = [convert(image, f"{name}[{index}]") for index, image in enumerate(x)]
            if not same_shape(counts, _row_counts(images)):
                raise ValueError(f"labels must have {counts} rows, got {_row_counts(images)}")
            tensors.append(_padded(framework, images, (), framework.xp.int32))
        elif name in operation.ragged and name != "labels" and is_ragged(x):
            images = [convert(image, f"{name}[{index}]") for index, image in enumerate(x)]
            counts = _row_counts(images) if name == "boxes" else counts
            tensors.append(_padded(framework, images, (4,), framework.xp.float32))
        else:
            tensors.append(None if x is None else convert(x, name))
    operation.check_shapes(*[x if x is None else ShapeDtype(_known(x), x.dtype) for x in tensors])
    return tensors


def _known(x: Array) -> tuple[int | None, ...]:
    """A symbolic size cannot be compared with a number."""
    return tuple([size if isinstance(size, int) else None for size in x.shape])


def _row_counts(images: Sequence[Array]) -> tuple[int | None, ...]:
    return tuple([_known(image)[0] for image in images])


def _padded(library: Adapter, images: Sequence[Array], row: tuple[int, ...], dtype: Any) -> Array:
    xp, counts = library.xp, [library.shape(image)[0] for image in images]
    longest, padded = reduce(larger, counts), []
    for image, count in zip(images, counts, strict=True):
        image = xp.reshape(xp.astype(image, dtype), (count, *row))
        spare = library.full((longest - count, *row), 0, dtype, image)
        padded.append(xp.concat([image, spare], axis=0))
    return xp.stack(padded, axis=0)


def as_portable_batch(library: Adapter, boxes: Array, labels: Array, *rest: Array) -> Batch:
    """With labels in int32 or int64, and 0 for one that is no whole number."""
    xp = library.xp
    if labels is None:
        labels = xp.ones_like(boxes[..., 0], dtype=xp.int32)
    elif "float" in (name := library.dtype_name(labels)):
        labels = xp.astype(
            library.stop_gradient(labels), xp.float64 if name == "float64" else xp.float32
        )
        is_whole = (labels == xp.floor(labels)) & (abs(labels) < 2.0**31)
        labels = xp.astype(xp.where(is_whole, labels, 0.0), xp.int32)
    else:
        labels = xp.astype(labels, xp.int64 if name.endswith("64") else xp.int32)
    return Batch(library.stop_gradient(boxes), labels, *rest)
