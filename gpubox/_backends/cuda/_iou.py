"""The IoU matrix: one launch."""

from ..._arrays import Array
from ._runtime import ceil_div, cupy, kernel

_THREADS = 256
_BUSY_THREADS = 1 << 18  # About what it takes to keep a large GPU busy.
_MAX_ROWS_PER_THREAD = 32  # Enough to pay for loading a thread's columns.


def iou(a: Array, b: Array, kind: str) -> Array:
    images, rows, columns = max(len(a), len(b)), a.shape[1], b.shape[1]
    result = cupy.empty((images, rows, columns), a.dtype)
    runs = images * ceil_div(columns * a.itemsize, 16)
    row_step = ceil_div(rows, min(ceil_div(runs * rows, _BUSY_THREADS), _MAX_ROWS_PER_THREAD))
    kernel("iou.cu", "iou_matrix", _THREADS, Real=a.dtype, KIND=kind)(
        (ceil_div(runs * row_step, _THREADS),),
        (_THREADS,),
        (a, b, len(a), len(b), rows, columns, row_step, result),
    )
    return result
