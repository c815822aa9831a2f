"""The cheapest pairs of a cost matrix, for the host backends. SciPy finds them."""

from functools import cache
from typing import Any

import numpy as np

from .._arrays import Array
from .._core.queries import MASKED_COST


@cache
def _solver() -> Any:
    from scipy.optimize import linear_sum_assignment  # It takes longer to import than gpubox.

    return linear_sum_assignment


def linear_sum_assignment(
    costs: Array, rows: Array, is_allowed: Array, groups: int, chosen: Array
) -> None:
    """In each group of columns, make as many pairs as can be, at the least total cost.

    A paired column's place in `chosen` gets its row's number from `rows`. The costs of a column
    that is not allowed may be anything.
    """
    solve, width = _solver(), len(chosen) // groups
    allows_all = np.count_nonzero(is_allowed) == len(chosen)
    for start in range(0, len(chosen), width):
        group = slice(start, start + width)
        if allows_all:
            paired_rows, columns = solve(costs[:, group])
        else:
            allowed = np.flatnonzero(is_allowed[group])
            paired_rows, places = solve(costs[:, start + allowed])
            columns = allowed[places]
        is_made = costs[paired_rows, start + columns] != MASKED_COST
        chosen[group][columns[is_made]] = rows[paired_rows[is_made]]
