"""Box arithmetic."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._arrays import NUMPY_NAMESPACE, Array


@np.errstate(all="ignore")
def map_rows(
    formula: Callable[..., Any],
    boxes: Sequence[Array],
    numbers: Sequence[Any],
    rows: tuple[int, ...],
    result: Array,
) -> bool:
    corners = [(x[..., 0], x[..., 1], x[..., 2], x[..., 3]) for x in boxes]
    found = formula(NUMPY_NAMESPACE, *corners, *numbers)
    if isinstance(found, tuple):
        result[..., 0], result[..., 1], result[..., 2], result[..., 3] = found
    else:
        result[...] = found
    return False
