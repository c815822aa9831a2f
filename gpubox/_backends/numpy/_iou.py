"""The IoU matrix."""

from types import SimpleNamespace

import numpy as np

from ..._arrays import Array
from ..._core import formulas
from ._namespace import XP

PAIRS_PER_CHUNK = 1 << 15  # Temporaries of this size stay in the cache.

# NumPy is several times slower with a constant in `maximum`.
_WITHOUT_CONSTANTS = SimpleNamespace(
    minimum=np.minimum,
    maximum=lambda a, b: b.clip(a, np.inf) if isinstance(a, float) else np.maximum(a, b),
    where=XP.where,
    atan2=np.atan2,
)


@np.errstate(all="ignore")
def iou(a: Array, b: Array, kind: str, result: Array) -> None:
    step = 1 + PAIRS_PER_CHUNK // b.shape[1]
    for image, matrix in enumerate(result):
        rows, columns = a[image % len(a)].T[..., None], b[image % len(b)].T.copy()
        for start in range(0, len(matrix), step):
            chunk = slice(start, start + step)
            # NumPy's `minimum` is slow on an operand that it must broadcast.
            spread = rows[:, chunk].repeat(columns.shape[1], axis=2)
            matrix[chunk] = formulas.IOU_KINDS[kind](_WITHOUT_CONSTANTS, spread, columns)
