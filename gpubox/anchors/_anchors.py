"""The type that builders and presets give."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import aligned, no_compilers
from .._core.arguments import height_and_width, number
from .._core.stored import public, unversioned, versioned
from ._from_points import find_levels, read_points


@public
@dataclass(frozen=True, eq=False, repr=False)
class Anchors:
    """A set of anchors and its layout. gpubox takes it as an array; elsewhere use `.boxes`."""

    boxes: NDArray[np.float32]
    """(A, 4) float32 xyxy."""
    grids: tuple[tuple[int, int], ...]
    """Each level's (rows, columns)."""
    per_cell: tuple[int, ...]
    """Each level's number of anchors in a cell."""
    image_shape: tuple[float, float] | None = None
    """The (height, width) of the network's input, in pixels."""
    strides: tuple[float, ...] | None = None
    """Each level's stride, in pixels."""
    spacing: tuple[tuple[float, float, float, float], ...] | None = None
    """For each level, the x and y of its first centre and of a step to the next, in pixels."""
    pixels: bool = False
    """Whether `boxes` is in pixels, and not normalized."""

    @staticmethod
    @no_compilers
    def from_points(
        points: Any, strides: Any, image_shape: Any = None, *, scale: float = 1
    ) -> "Anchors":
        """A detector's own points, as squares of `scale` strides in pixels.

        >>> gpubox.Anchors.from_points([[4, 4], [12, 4], [8, 8]], [8, 8, 16]).grids
        ((1, 2), (1, 1))

        Args:
            points: (A, 2) centres in pixels, x first, by level, row and column.
            strides: (A,) or (A, 1): each point's.
            image_shape: By default, what the first level's cells cover.
        """
        centres, own = read_points(points, strides)
        grids, level_strides, spacing = find_levels(centres, own)
        if image_shape is None:
            image_shape = grids[0][0] * spacing[0][3], grids[0][1] * spacing[0][2]
        half = own[:, None] * (number(scale, "scale", 1e-3, 1e3) / 2)
        boxes = aligned(np.hstack([centres - half, centres + half]).astype(np.float32))
        shape = height_and_width(image_shape)
        return Anchors(boxes, grids, (1,) * len(grids), shape, level_strides, spacing, True)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.boxes.shape

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: Any) -> Any:
        return self.boxes[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self.boxes, dtype, copy=copy)

    def __getstate__(self) -> dict[str, Any]:
        return versioned(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(unversioned(state, "Anchors"))

    def __repr__(self) -> str:
        return f"Anchors({len(self)} boxes, grids={self.grids}, per_cell={self.per_cell})"
