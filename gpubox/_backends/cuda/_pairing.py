"""The cheapest pairs of many cost matrices, in one launch."""

import numpy as np

from ..._arrays import Array
from ._runtime import empty, kernel

_THREADS = 320  # One for each of a DETR's 300 queries.
_SHARED_COLUMNS = 1024  # A larger problem keeps its state in global memory.
_COLUMN_WORDS = 4  # The room for a column's state there, in doubles.


def linear_sum_assignment(
    costs: Array, has_row: Array, has_column: Array, groups: int, chosen: Array
) -> None:
    """In each group of columns, make as many pairs as can be, at the least total cost.

    Args:
        costs: (N, R, C) float32, finite wherever both the row and the column take part.
        has_row, has_column: (N, R) and (N, C) bool: whether they do.
        chosen: (N, C) int32, for each column's row or -1.
    """
    matrices, rows, columns = costs.shape
    problems, width = matrices * groups, columns // groups
    longer, spill = max(rows, width), None
    if longer > _SHARED_COLUMNS:
        spill = empty((problems, _COLUMN_WORDS * longer), np.float64)
    sizes = {"SHARED_COLUMNS": _SHARED_COLUMNS, "COLUMN_WORDS": _COLUMN_WORDS}
    kernel("pairing/pairing.cu", "linear_sum_assignment", _THREADS, **sizes)(
        (problems,), (_THREADS,), (costs, has_row, has_column, rows, width, groups, spill, chosen)
    )
