"""Overlap between boxes."""

import math
from typing import Any

import numpy as np

from .._arrays import PLAIN, Array, get_array_module, library_of, no_autograph, no_compilers
from .._arrays import aligned as aligned_copy
from .._backends import named_backend
from .._core.arguments import contiguous, one_of, require_indexable
from .._core.formulas import IOU_KINDS, Box, area, intersection, share
from .._dispatch.elementwise import (
    as_boxes,
    broadcast_shape,
    coordinates,
    is_live,
    quietly,
    stack_tensors,
)
from .._dispatch.route import Route
from .._dispatch.symbolic import unfused


@no_autograph
def box_iou(
    a: Array, b: Array, *, kind: str = "iou", aligned: bool = False, backend: str | None = None
) -> Array:
    """The overlap of each of (..., N, 4) boxes with each of (..., M, 4), as (..., N, M).

    Leading axes broadcast. The result is float64 if an input is, else float32, and is never NaN
    for coordinates within 1e18. Gradients flow.

    >>> gpubox.box_iou([[0, 0, 10, 10]], [[0, 0, 10, 5], [20, 20, 30, 30]])
    array([[0.5, 0. ]], dtype=float32)

    Args:
        kind: "iou", "giou", "diou", "ciou", or "iof" (the intersection over the area of `a`).
        aligned: Compare row i of `a` with row i of `b` alone, which gives (..., N).
    """
    one_of(kind, IOU_KINDS, "kind")
    a, b = stack_tensors(a, "a"), stack_tensors(b, "b")
    if aligned or is_live(a) or is_live(b):
        if backend is not None:
            named_backend(backend)
        return _by_formula(a, b, kind, aligned)
    return _by_kernel(a, b, kind, backend)


@no_compilers
def _by_kernel(a: Array, b: Array, kind: str, backend: str | None) -> Array:
    route = Route(a, backend)
    b_may_widen = library_of(b) is route.library  # As in `as_floats`.
    with route.scope():
        a, b = (
            x.reshape(0, 4) if x.shape == (0,) else x
            for x in (route.take(a, "a"), route.take(b, "b"))
        )
        batch = _batch_shape(a.shape, b.shape)
        shape = (*batch, a.shape[-2], b.shape[-2])
        wide = PLAIN.is_float64(a) or (b_may_widen and PLAIN.is_float64(b))
        dtype = np.float64 if wide else np.float32
        if 0 in shape:
            return route.give_empty(shape, dtype)
        require_indexable(math.prod(batch) * max(shape[-2:]), "boxes")
        a, b = route.to_site(_flat_batch(a, batch, dtype), _flat_batch(b, batch, dtype))
        return route.give(route.backend.iou(a, b, kind).reshape(shape))


def _by_formula(a: Array, b: Array, kind: str, aligned: bool) -> Array:
    space, (a, b) = as_boxes(a=a, b=b)
    if aligned:
        broadcast_shape(a=a.shape, b=b.shape)
    else:
        _batch_shape(tuple(a.shape), tuple(b.shape))
        a, b = a[..., :, None, :], b[..., None, :, :]
    formula = _traced_iou if kind == "iou" and library_of(a).is_symbolic(a) else IOU_KINDS[kind]
    with quietly(a):
        result = formula(space.xp, coordinates(a), coordinates(b))
    return space.give(aligned_copy(np.asarray(result)) if type(a) is np.ndarray else result)


def _traced_iou(xp: Any, a: Box, b: Box) -> Any:
    """The kernels' bits, even from XLA, which fuses multiplications into additions."""
    inter, area_a, area_b = (unfused(xp, x) for x in (intersection(xp, a, b), area(a), area(b)))
    return share(xp, inter, (area_a + area_b) - inter)


def _batch_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    for name, shape in ("a", a), ("b", b):
        if len(shape) < 2 or shape[-1] not in (4, None):
            raise ValueError(f"{name} must have shape (..., N, 4), got {shape}")
    if a[:-2] == b[:-2]:
        return a[:-2]
    return broadcast_shape(**{"a's batch": a[:-2], "b's batch": b[:-2]})


def _flat_batch(boxes: Array, batch: tuple[int, ...], dtype: type) -> Array:
    """As (B, N, 4), or as (1, N, 4) if one set of boxes serves the whole batch."""
    if boxes.shape[:-2] != batch and math.prod(boxes.shape[:-2]) != 1:
        boxes = get_array_module(boxes).broadcast_to(boxes, (*batch, *boxes.shape[-2:]))
    return contiguous(boxes, dtype).reshape(-1, *boxes.shape[-2:])
