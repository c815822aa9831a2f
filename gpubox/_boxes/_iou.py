"""Overlap between boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import PLAIN, Adapter, Array, get_array_module, library_of, no_autograph
from .._backends import named_backend, portable
from .._core.arguments import FLOAT32, FLOAT64, contiguous, one_of, require_indexable
from .._core.formulas import IOU_KINDS, unfused_iou
from .._core.types import ArrayLike, ArrayT, BackendName, IouKind
from .._core.units import require_float32_precision
from .._dispatch.call import call
from .._dispatch.elementwise import evaluate
from .._dispatch.operands import Workspace, broadcast_shape, gather_boxes, is_live, stack_tensors
from .._dispatch.operation import Operation, Spec
from .._dispatch.route import Route


@no_autograph
def box_iou(
    a: ArrayLike[ArrayT],
    b: Array,
    *,
    kind: IouKind = "iou",
    aligned: bool = False,
    backend: BackendName | None = None,
) -> ArrayT:
    """The overlap of each box of `a` with each box of `b`, as (..., N, M).

    Leading axes broadcast. The result is float64 if an input is, else float32, and is never NaN
    for coordinates within 1e18. Gradients flow.

    >>> gpubox.box_iou([[0, 0, 10, 10]], [[0, 0, 10, 5], [20, 20, 30, 30]])
    array([[0.5, 0. ]], dtype=float32)

    Args:
        a, b: (..., N, 4) and (..., M, 4) xyxy.
        kind: "iou", "giou", "diou", "ciou", or "iof" (the intersection over the area of `a`).
        aligned: Compare row i of `a` with row i of `b` alone, which gives (..., N).
        backend: As for an `Assigner`.
    """
    one_of(kind, IOU_KINDS, "kind")
    if type(a) is not np.ndarray or type(b) is not np.ndarray:
        a, b = stack_tensors(a, "a"), stack_tensors(b, "b")
    if not aligned:
        return call(IouMatrix(kind, _keeps_float64(a, b), backend), a, b)[0]
    if backend is not None:
        named_backend(backend)
    space, (a, b) = gather_boxes(a=a, b=b)
    if a.shape != b.shape:
        broadcast_shape(a=a.shape, b=b.shape)
    return _by_formula(space, kind, a, b)


def _keeps_float64(a: Array, b: Array) -> tuple[bool, bool]:
    """Whose float64 widens the result: that of the result's own library, as in all arithmetic."""
    if library_of(a) is library_of(b):
        return True, True
    b_leads = is_live(b) and not is_live(a)
    return not b_leads, b_leads


@dataclass(slots=True)
class IouMatrix(Operation):
    kind: str
    keeps_float64: tuple[bool, bool]
    backend: str | None

    name = "box_iou"
    arguments = "a", "b"
    carries_gradient = True

    def take(self, route: Route, a: Any, b: Any) -> Sequence[Array]:
        a, b = route.take(a, "a"), route.take(b, "b")
        return a.reshape(0, 4) if a.shape == (0,) else a, b.reshape(0, 4) if b.shape == (0,) else b

    def check_shapes(self, a: Any, b: Any) -> None:
        for name, shape in ("a", a.shape), ("b", b.shape):
            if len(shape) < 2 or shape[-1] not in (4, None):
                raise ValueError(f"{name} must have shape (..., N, 4), got {tuple(shape)}")

    def results(self, a: Any, b: Any) -> Sequence[Spec]:
        batch, pairs = _batch_shape(a.shape, b.shape), (a.shape[-2], b.shape[-2])
        require_indexable(math.prod(batch) * max(pairs), "boxes")
        from_a, from_b = self.keeps_float64
        is_float64 = (from_a and a.dtype.char in "dg") or (from_b and b.dtype.char in "dg")
        return [((*batch, *pairs), FLOAT64 if is_float64 else FLOAT32)]

    def run(self, route: Route, results: Sequence[Array], a: Array, b: Array) -> None:
        (matrix,) = results
        shape, dtype = matrix.shape, matrix.dtype
        a, b = route.to_backend(_flat(a, shape[:-2], dtype, "a"), _flat(b, shape[:-2], dtype, "b"))
        route.backend.iou(a, b, self.kind, matrix.reshape(-1, *shape[-2:]))

    def portable(self, library: Adapter, a: Array, b: Array) -> Sequence[Array]:
        _batch_shape(tuple(a.shape), tuple(b.shape))
        pairs = zip(self.keeps_float64, (a, b), strict=True)
        name = (
            "float64"
            if any(own and library.dtype_name(x) == "float64" for own, x in pairs)
            else "float32"
        )
        a, b = (library.xp.astype(x, getattr(library.xp, name)) for x in (a, b))
        return [portable.iou(library, a, b, self.kind)]


def _by_formula(space: Workspace, kind: str, a: Array, b: Array) -> Array:
    is_compiled = kind == "iou" and space.library is not PLAIN and space.library.is_symbolic(a)
    formula = unfused_iou if is_compiled else IOU_KINDS[kind]
    return evaluate(space, formula, [a, b], gives_boxes=False)


def _batch_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    if a[:-2] == b[:-2]:
        return a[:-2]
    return broadcast_shape(**{"a's batch": a[:-2], "b's batch": b[:-2]})


def _flat(boxes: Array, batch: tuple[int, ...], dtype: Any, name: str) -> Array:
    """As (B, N, 4), or as (1, N, 4) if one set of boxes serves the whole batch."""
    shape = boxes.shape
    if boxes.dtype != dtype and dtype == FLOAT32 and type(boxes) is np.ndarray:
        require_float32_precision(boxes, name)
    if shape[:-2] != batch and math.prod(shape[:-2]) != 1:
        boxes = get_array_module(boxes).broadcast_to(boxes, (*batch, *shape[-2:]))
    return contiguous(boxes, dtype).reshape(-1, *shape[-2:])
