"""Hard negative mining: one launch, or a few where long rows would leave the GPU idle."""

from typing import Any

import numpy as np

from ..._arrays import Array
from ._runtime import MAX_GRID_X, ceil_div, empty, fill, kernel

_THREADS = 512
_DIGIT_BITS = 11  # As in kernels/common/select.cuh.
_BUSY_BLOCKS = 1 << 9  # About what it takes to keep a large GPU busy.
_LEAST_CHUNK = 1 << 13
_LEAST_CHUNKS = 5  # Fewer would not pay for the extra launches.


def mine(losses: Array, labels: Array, ratio: float, at_least: int, keep: Array) -> None:
    def launch(name: str, grid: tuple[int, ...], *arguments: Any) -> None:
        compiled = kernel("mine/mine.cu", name, _THREADS, Stored=losses.dtype, Label=labels.dtype)
        compiled(grid, (_THREADS,), (losses, labels, *arguments))

    rows, length = losses.shape
    chunks = min(length // _LEAST_CHUNK, _BUSY_BLOCKS // rows)
    if chunks < _LEAST_CHUNKS:
        launch("mine_rows", (min(rows, MAX_GRID_X),), rows, length, ratio, at_least, keep)
        return

    passes, bins = ceil_div(8 * max(losses.itemsize, 4), _DIGIT_BITS), 1 << _DIGIT_BITS
    tallies = fill(empty((rows, 1 + passes * bins), np.int32), 0)
    last_counts = empty((rows, chunks, bins), np.int32)
    shared = length, ratio, at_least, tallies, last_counts
    for digit in range(passes):
        launch("count_chunks", (chunks, rows), *shared, digit)
    launch("mine_chunks", (chunks, rows), *shared, keep)
