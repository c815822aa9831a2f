"""Balanced sampling: one launch."""

import numpy as np

from ..._arrays import Array
from ._runtime import MAX_GRID_X, kernel

_THREADS = 512


def sample(labels: Array, count: int, most_positives: int, seed: Array, keep: Array) -> None:
    rows, length = labels.shape
    number, array = (seed, None) if isinstance(seed, int) else (0, seed)
    seed_type = np.dtype(np.int64) if array is None else array.dtype
    kernel("mine/sample.cu", "sample_rows", _THREADS, Label=labels.dtype, Seed=seed_type)(
        (min(rows, MAX_GRID_X),),
        (_THREADS,),
        (labels, rows, length, count, most_positives, number, array, keep),
    )
