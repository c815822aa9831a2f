"""The IoU matrix."""

from ..._arrays import Adapter, Array
from ..._core.formulas import IOU_KINDS, unfused_iou


def iou(library: Adapter, a: Array, b: Array, kind: str) -> Array:
    """(..., N, 4) and (..., M, 4) of one float dtype to (..., N, M). Leading axes broadcast."""
    formula = unfused_iou if kind == "iou" else IOU_KINDS[kind]
    rows, columns = library.coordinates(a[..., :, None, :]), library.coordinates(b[..., None, :, :])
    return formula(library.xp, rows, columns)
