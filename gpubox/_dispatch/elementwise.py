"""Running a formula over arrays of boxes: as a kernel, or in a framework so that gradients flow."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._arrays import (
    NUMPY_NAMESPACE,
    PLAIN,
    Array,
    aligned_empty,
    gpu,
    in_torch_compile,
    to_numpy,
)
from .._backends import fastest_host_backend, named_backend
from .operands import Workspace, broadcast_shape, gather_boxes

_KERNEL_FROM = 1024  # For fewer boxes on the host, a kernel saves too little to be worth loading.

Explain = Callable[[Array, Array], None]
"""From host copies of the first operand and of a result that is not finite, raises the cause."""


def map_boxes(
    formula: Callable[..., Any], *numbers: Any, explain: Explain | None = None, **operands: Array
) -> Array:
    """`formula(xp, *operands, *numbers)` for each row of (..., 4) operands, which broadcast."""
    space, boxes = gather_boxes(**operands)
    if len(boxes) > 1 and boxes[0].shape != boxes[1].shape:
        broadcast_shape(**{name: x.shape for name, x in zip(operands, boxes, strict=True)})
    return evaluate(space, formula, boxes, numbers, explain=explain)


def evaluate(
    space: Workspace,
    formula: Callable[..., Any],
    boxes: Sequence[Array],
    numbers: Sequence[Any] = (),
    *,
    gives_boxes: bool = True,
    explain: Explain | None = None,
) -> Array:
    """`map_boxes` in a workspace. `numbers` are constants, or arrays with an entry for each row."""
    library = space.library
    if library is not PLAIN:
        result = formula(library.xp, *map(library.coordinates, boxes), *numbers)
        result = library.xp.stack(result, axis=-1) if gives_boxes else result
        if explain and not library.is_symbolic(result) and library.is_on_host(result):
            values = to_numpy(result)
            if not np.isfinite(values).all() and not library.is_symbolic(boxes[0]):
                explain(to_numpy(boxes[0]), values)
        return result
    if in_torch_compile():  # Which traces NumPy too.
        result = formula(NUMPY_NAMESPACE, *(np.moveaxis(x, -1, 0) for x in boxes), *numbers)
        return np.stack(result, -1) if gives_boxes else result

    rows = _rows(boxes, numbers)
    shape = (*rows, 4) if gives_boxes else rows
    if space.device is not None:
        with gpu.Scope(space.device) as scope:
            (result,) = scope.allocate([(shape, space.dtype)])
            if result.size:
                named_backend("cuda").map_rows(formula, boxes, numbers, rows, result)
        return result
    result = aligned_empty(shape, space.dtype)
    is_large = result.size >= _KERNEL_FROM * (4 if gives_boxes else 1)
    backend = fastest_host_backend() if is_large else named_backend("numpy")
    surely_finite = backend.map_rows(formula, boxes, numbers, rows, result)
    if explain and not surely_finite and not np.isfinite(result).all():
        explain(boxes[0], result)
    return space.home.wrap(result)


def _rows(boxes: Sequence[Array], numbers: Sequence[Any]) -> tuple[int, ...]:
    rows = boxes[0].shape[:-1] if boxes else ()
    for shape in [x.shape[:-1] for x in boxes[1:]] + [getattr(x, "shape", ()) for x in numbers]:
        if shape and shape != rows[-len(shape) :]:
            rows = np.broadcast_shapes(rows, shape)
    return rows
