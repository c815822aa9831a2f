"""The IoU matrix: one launch."""

from ..._arrays import Array
from ..._core.formulas import IOU_KINDS
from ._runtime import ceil_div, kernel

_THREADS = 256
_BUSY_THREADS = 1 << 18  # About what it takes to keep a large GPU busy.
_MAX_ROWS_PER_THREAD = 32  # Enough to pay for loading a thread's columns.


def iou(a: Array, b: Array, kind: str, result: Array) -> None:
    images, rows, columns = result.shape
    runs = images * ceil_div(columns * a.itemsize, 16)
    row_step = ceil_div(rows, min(ceil_div(runs * rows, _BUSY_THREADS), _MAX_ROWS_PER_THREAD))
    kernel("iou/iou.cu", "iou_matrix", _THREADS, Real=a.dtype, KIND=kind, overlap=IOU_KINDS[kind])(
        (ceil_div(runs * row_step, _THREADS),),
        (_THREADS,),
        (a, b, len(a), len(b), rows, columns, row_step, result),
    )
