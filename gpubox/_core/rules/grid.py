"""Formulas that find a rectangle's cells on a level, so that no other point need be looked at.

The kernels give `valid_cells` float64, since it decides which points count. In the portable
backend's float32, only a centre within rounding of `EDGE` can fall on the other side.
"""

from typing import Any, NamedTuple

from ..formulas import EDGE, Box

_SLACK = 0.01  # In cells. It covers the rounding of the rules' own tests.


class Level(NamedTuple):
    """A row of the table of levels. Points go by row, column, then place in the cell."""

    first: Any
    rows: Any
    columns: Any
    per_cell: Any
    x: Any  # Of the first centre.
    y: Any
    step_x: Any
    step_y: Any
    stride: Any


def valid_cells(xp: Any, first: Any, step: Any, count: Any, size: Any) -> Any:
    """How many cells along one axis are centred within an image's valid size. For NaN, none."""
    return xp.minimum(count, xp.fmax(0.0, 0.0 - xp.floor((first - size * EDGE) / step)))


def window(xp: Any, level: Level, area: Box, height: Any, width: Any) -> Box:
    """The first column and row of the valid cells centred in `area`, and the ends of both."""
    columns = valid_cells(xp, level.x, level.step_x, level.columns, width)
    rows = valid_cells(xp, level.y, level.step_y, level.rows, height)
    return window_among(xp, level, area, rows, columns)


def window_among(xp: Any, level: Level, area: Box, rows: Any, columns: Any) -> Box:
    """`window`, given how many rows and columns are valid."""
    return (
        _clamp(xp, xp.floor((area[0] - level.x) / level.step_x - _SLACK) + 1.0, columns),
        _clamp(xp, xp.floor((area[1] - level.y) / level.step_y - _SLACK) + 1.0, rows),
        _clamp(xp, xp.floor((area[2] - level.x) / level.step_x + _SLACK) + 1.0, columns),
        _clamp(xp, xp.floor((area[3] - level.y) / level.step_y + _SLACK) + 1.0, rows),
    )


def radius_of_nearest(xp: Any, level: Level, box: Box, count: Any, height: Any, width: Any) -> Any:
    """A distance from a box's centre within which its `count` nearest valid points lie."""
    columns = valid_cells(xp, level.x, level.step_x, level.columns, width)
    rows = valid_cells(xp, level.y, level.step_y, level.rows, height)
    return radius_among(xp, level, box, count, rows, columns)


def radius_among(xp: Any, level: Level, box: Box, count: Any, rows: Any, columns: Any) -> Any:
    """The distance to the far corner of a block of `count` points, placed as near as it can be."""
    columns, rows = xp.maximum(1.0, columns), xp.maximum(1.0, rows)
    cells = _ceil(xp, count / level.per_cell)
    down = xp.minimum(rows, _ceil(xp, cells / xp.minimum(columns, _ceil(xp, xp.sqrt(cells)))))
    across = xp.minimum(columns, _ceil(xp, cells / down))
    dx = _far_end(xp, ((box[0] + box[2]) * 0.5 - level.x) / level.step_x, across, columns)
    dy = _far_end(xp, ((box[1] + box[3]) * 0.5 - level.y) / level.step_y, down, rows)
    dx, dy = dx * level.step_x, dy * level.step_y
    return xp.sqrt(dx * dx + dy * dy) * 1.0001


def _far_end(xp: Any, place: Any, length: Any, count: Any) -> Any:
    start = _clamp(xp, xp.floor(place - length * 0.5 + 1.0), count - length)
    return xp.maximum(place - start, start + length - 1.0 - place)


def _ceil(xp: Any, value: Any) -> Any:
    return 0.0 - xp.floor(0.0 - value)


def _clamp(xp: Any, value: Any, highest: Any) -> Any:
    return xp.maximum(0.0, xp.minimum(highest, value))
