"""Anchors with their levels, as the point rules need them."""

from typing import Any, NamedTuple

import numpy as np

from .._arrays import gpu
from .._backends.protocol import PointGrid
from .._core.formulas import Box
from .._core.rules.grid import Level
from .._core.rules.shared import to_pixels
from .._dispatch.anchors import PreparedAnchors
from ..anchors import Anchors

_SPARE_POINTS = 16  # So that a vector can be read from any point on.


def describe_layout(points: Any, name: str) -> dict[str, Any]:
    """As Python literals, which a graph can hold."""
    if not isinstance(points, Anchors) or not (
        points.image_shape and points.strides and points.spacing
    ):
        raise TypeError(
            f"{name} must be Anchors that know their levels: build them with anchors.points, "
            f"or from your own with Anchors.from_points. Got {type(points).__name__}"
        )
    if any(np.diff(points.strides) < 0):
        raise ValueError(f"levels must go from fine to coarse, got strides {points.strides}")
    levels, first = [], 0
    for shape, per_cell, spacing, stride in zip(
        points.grids, points.per_cell, points.spacing, points.strides, strict=True
    ):
        levels.append(Level(first, *shape, per_cell, *spacing, stride)._asdict())
        first += shape[0] * shape[1] * per_cell
    return {"image_shape": points.image_shape, "pixels": points.pixels, "levels": tuple(levels)}


class Layout(NamedTuple):
    image_shape: tuple[float, float]
    scale: Box  # From the points' units to pixels.
    levels: list[Level]

    @classmethod
    def of(cls, described: dict[str, Any]) -> "Layout":
        height, width = described["image_shape"]
        scale = (1.0, 1.0, 1.0, 1.0) if described["pixels"] else (width, height, width, height)
        return cls((height, width), scale, [Level(**level) for level in described["levels"]])

    def grid(self, anchors: PreparedAnchors, device: int | None) -> PointGrid:
        points = np.zeros((3, anchors.count + _SPARE_POINTS), np.float32)
        for level in self.levels:
            shape = level.rows, level.columns, level.per_cell
            x, y, stride = points[:, level.first : level.first + np.prod(shape)].reshape(3, *shape)
            x[:] = (level.x + np.arange(level.columns) * level.step_x)[:, None]
            y[:] = (level.y + np.arange(level.rows) * level.step_y)[:, None, None]
            stride[:] = level.stride
        boxes = np.stack(to_pixels(np, anchors.columns, self.scale), axis=-1)
        parts = np.array(self.levels, np.float64), points, boxes
        return PointGrid(*(parts if device is None else gpu.move_together(parts, device)))
