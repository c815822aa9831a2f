"""Anchors with their levels, as the point rules need them."""

from typing import Any

import numpy as np

from .._arrays import gpu
from .._backends.protocol import PointGrid
from .._core.rules.grid import Level
from .._core.rules.shared import to_pixels
from .._dispatch.anchors import PreparedAnchors
from ..anchors import Anchors

_SPARE_POINTS = 16  # So that a vector can be read from any point on.


def prepare_points(points: Any, name: str) -> PreparedAnchors:
    """Their `layout` is the height, the width, whether they are in pixels, and the levels."""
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
        levels.append((first, *shape, per_cell, *spacing, stride))
        first += shape[0] * shape[1] * per_cell
    return PreparedAnchors(points, (*points.image_shape, points.pixels, tuple(levels)))


def to_pixels_by(anchors: PreparedAnchors) -> tuple[float, float, float, float]:
    height, width, in_pixels, _ = anchors.layout
    return (1.0, 1.0, 1.0, 1.0) if in_pixels else (width, height, width, height)


def strides_of(anchors: PreparedAnchors) -> list[float]:
    return [Level(*level).stride for level in anchors.layout[-1]]


def grid_on(anchors: PreparedAnchors, device: int | None) -> PointGrid:
    return anchors.kept(("grid", device), lambda: _build(anchors, device))


def _build(anchors: PreparedAnchors, device: int | None) -> PointGrid:
    levels = np.array(anchors.layout[-1], np.float64)
    points = np.zeros((3, anchors.count + _SPARE_POINTS), np.float32)
    for level in (Level(*row) for row in anchors.layout[-1]):
        shape = level.rows, level.columns, level.per_cell
        x, y, stride = points[:, level.first : level.first + np.prod(shape)].reshape(3, *shape)
        x[:] = (level.x + np.arange(level.columns) * level.step_x)[:, None]
        y[:] = (level.y + np.arange(level.rows) * level.step_y)[:, None, None]
        stride[:] = level.stride
    corners = np.stack(to_pixels(np, anchors.columns, to_pixels_by(anchors)), axis=-1)
    if device is None:
        return PointGrid(levels, points, corners)
    grid = PointGrid(*gpu.move_together((levels, points, corners), device))
    gpu.finish_work()  # Later calls may come on any other stream.
    return grid
