"""Which predictions of a batch get a vote."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..._backends.protocol import SAMPLE_SIZE, Sample
from ..._core.rules.grid import Level
from ..._core.traits import Frame

_LEAST_SIDE = 6  # In cells. On a smaller level, no two points are far enough apart.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class SampledLevel(NamedTuple):
    """The finest level of a set of points, and the scale from their units to pixels."""

    level: Level
    scale_x: float
    scale_y: float


@lru_cache(maxsize=64)
def sample_of(sets: int, count: int, points: SampledLevel | None) -> Sample:
    """For `sets` of `count` predictions each, which may be those of `points`."""
    if points is None:
        far = _spread(sets * count)
        near = np.roll(far, (len(far) + 2) // 3)  # By half, each pair would vote twice.
        return Sample(
            np.stack([near, far]),
            np.zeros((2, len(far)), np.float32),
            Frame(0.0, 0.0, 0.0, 1.0, 1.0),
        )

    # A pair has a point in the top left ninth of the image, and its like in the bottom right ninth.
    level = points.level
    is_large = min(level.rows, level.columns) >= _LEAST_SIDE
    down, across = (side - side // 3 if is_large else 0 for side in (level.rows, level.columns))
    shape = sets, level.rows - down, level.columns - across, level.per_cell
    image, row, column, place = np.unravel_index(_spread(int(np.prod(shape))), shape)
    near = image * count + (row * level.columns + column) * level.per_cell + place
    far = near + (down * level.columns + across) * level.per_cell
    centres = level.x + (column + across) * level.step_x, level.y + (row + down) * level.step_y
    frame = across * level.step_x, down * level.step_y, level.stride, *points[1:]
    return Sample(np.stack([near, far]), np.array(centres, np.float32), Frame(*map(float, frame)))


def _spread(count: int) -> np.ndarray:
    """Indices from all over a range, at steps that no layout of anchors repeats with."""
    if count <= SAMPLE_SIZE:
        return np.arange(count)
    order = np.arange(SAMPLE_SIZE)
    return ((order + order * _GOLDEN_RATIO % 1) * (count / SAMPLE_SIZE)).astype(np.int64)
