"""NumPy as the formulas' `xp`, with a way round its slow `where`."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from ..._arrays import NUMPY_NAMESPACE, Array


def _where(mask: Array, a: Any, b: Any) -> Array:
    """Most masks guard against a rare case, so all rows take the same side.

    That operand is then the result, neither copied nor broadcast.
    """
    chosen = np.count_nonzero(mask)
    if not chosen and type(b) is np.ndarray:
        return b
    if chosen == np.size(mask) and type(a) is np.ndarray:
        return a
    return np.where(mask, a, b)


XP = SimpleNamespace(**vars(NUMPY_NAMESPACE) | {"where": _where})
