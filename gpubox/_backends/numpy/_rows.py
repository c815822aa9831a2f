"""Box arithmetic."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._arrays import Array
from ._namespace import XP


@np.errstate(all="ignore")
def map_rows(
    formula: Callable[..., Any],
    boxes: Sequence[Array],
    numbers: Sequence[Any],
    rows: tuple[int, ...],
    result: Array,
) -> bool:
    xyxy = [(x[..., 0], x[..., 1], x[..., 2], x[..., 3]) for x in boxes]
    found = formula(XP, *xyxy, *numbers)
    if isinstance(found, tuple):
        result[..., 0], result[..., 1], result[..., 2], result[..., 3] = found
    else:
        result[...] = found
    return False
