"""Anchors from a description of their levels and cells."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .._arrays import Array, aligned_empty
from .._core.arguments import (
    height_and_width,
    number,
    require_indexable,
    require_real,
    whole_number,
)
from ._anchors import Anchors
from ._constant import constant_when_compiled

Grid = int | Sequence[int]
Step = float | Sequence[float]


@constant_when_compiled
def ssd(
    image_shape: Sequence[int],
    grids: Sequence[Grid],
    sizes: Sequence[float],
    ratios: Sequence[Any],
    *,
    steps: Sequence[Step] | None = None,
    clip: bool = False,
    pixels: bool = False,
) -> Anchors:
    """Anchors with the cells of the original SSD.

    Level k has the squares of side `sizes[k]` and `sqrt(sizes[k] * sizes[k + 1])`, then for each
    ratio a wide and a tall box with the first square's area.

    >>> gpubox.anchors.ssd((192, 256), [(24, 32), (12, 16)], [20, 60, 120], [2, 3])
    Anchors(5760 boxes, grids=((24, 32), (12, 16)), per_cell=(6, 6))

    Args:
        image_shape: The network's input, (height, width).
        grids: Each level's (rows, columns), or one number for both.
        sizes: In pixels, one more than there are levels.
        ratios: One list for all levels, or a list for each.
        steps: Each level's distance between cells in pixels, (y, x) or one number for both. By
            default the cells span the image.
        clip: Cap width and height at the image's, as torchvision does.
        pixels: Give the boxes in pixels, and not normalized.
    """
    height, width = height_and_width(image_shape)
    _require_lists(grids=grids, sizes=sizes, ratios=ratios, steps=steps)
    if len(sizes) != len(grids) + 1:
        raise ValueError(
            f"sizes must hold {len(grids) + 1} numbers, one more than grids, got {len(sizes)}"
        )
    ladder = pairwise(_positive(sizes, "sizes"))
    cells = []
    for (small, large), level_ratios in zip(ladder, _per_level(ratios, grids), strict=True):
        sides = [(small, small), (math.sqrt(small * large),) * 2]
        for root in np.sqrt(level_ratios):
            sides += [(small * root, small / root), (small / root, small * root)]
        cells.append(np.minimum(sides, (width, height)) if clip else np.array(sides))
    return tile((height, width), grids, cells, steps, 0.5, pixels, in_fractions=True)


@constant_when_compiled
def grid(
    image_shape: Sequence[int],
    grids: Sequence[Grid],
    sizes: Sequence[Any],
    ratios: Sequence[Any] = (1,),
    *,
    steps: Sequence[Step] | None = None,
    offset: float = 0.5,
    whole_pixels: bool = False,
    pixels: bool = False,
) -> Anchors:
    """Anchors with every size at every ratio in each cell. Ratio is the outer loop.

    >>> gpubox.anchors.grid((192, 256), [(24, 32), (12, 16)], [(14, 20), (34, 44, 60)])
    Anchors(2112 boxes, grids=((24, 32), (12, 16)), per_cell=(2, 3))

    Args:
        image_shape, grids, steps, pixels: As for `ssd`.
        sizes: For each level, one size or several: the root of the area, in pixels.
        ratios: Height over width. One list for all levels, or a list for each.
        offset: Where in its cell an anchor is centred, from 0 to 1.
        whole_pixels: Round half of each side to a whole pixel, as torchvision does.
    """
    _require_lists(grids=grids, sizes=sizes, ratios=ratios, steps=steps)
    if len(sizes) != len(grids):
        raise ValueError(f"sizes must hold an entry for each of {len(grids)} grids, got {sizes}")
    cells = []
    for level_sizes, level_ratios in zip(sizes, _per_level(ratios, grids), strict=True):
        sides = np.array(
            [
                (size / root, size * root)
                for root in np.sqrt(level_ratios)
                for size in _positive(level_sizes, "sizes")
            ]
        )
        cells.append(2 * np.round(sides / 2) if whole_pixels else sides)
    offset = number(offset, "offset")
    return tile(height_and_width(image_shape), grids, cells, steps, offset, pixels)


@constant_when_compiled
def points(
    image_shape: Sequence[int],
    strides: Sequence[float] = (8, 16, 32),
    *,
    offset: float = 0.5,
    scale: float = 1,
    pixels: bool = False,
) -> Anchors:
    """The points of an anchor-free detector: in each cell, one square of `scale` strides.

    >>> gpubox.anchors.points((640, 640))
    Anchors(8400 boxes, grids=((80, 80), (40, 40), (20, 20)), per_cell=(1, 1, 1))

    Args:
        image_shape, pixels: As for `ssd`.
        strides: Each level's, in pixels, from fine to coarse.
        offset: Where in its cell a point is: 0.5 for YOLO, 0 for FCOS and ATSS.
        scale: 8 for ATSS, which compares boxes with these squares.
    """
    steps = _positive(strides, "strides").tolist()
    grids = covering_grids(height_and_width(image_shape), steps)
    sizes = [number(scale, "scale", 1e-3, 1e3) * stride for stride in steps]
    return grid(image_shape, grids, sizes, steps=steps, offset=offset, pixels=pixels)


@constant_when_compiled
def from_shapes(
    image_shape: Sequence[int],
    strides: Sequence[float],
    shapes: Sequence[Sequence[Sequence[float]]],
    *,
    pixels: bool = False,
) -> Anchors:
    """Anchors with each level's own widths and heights at the centre of every cell, as in YOLO.

    >>> gpubox.anchors.from_shapes((64, 96), (16, 32), [[(10, 13), (16, 30)], [(62, 45)]])
    Anchors(54 boxes, grids=((4, 6), (2, 3)), per_cell=(2, 1))

    Args:
        image_shape, pixels: As for `ssd`.
        strides: Each level's distance between cells, in pixels. The cells cover the image.
        shapes: For each level, a list of (width, height) in pixels.
    """
    size = height_and_width(image_shape)
    grids = covering_grids(size, strides)
    cells = [np.array(level, float) for level in shapes]
    is_valid = (c.ndim == 2 and c.shape[1] == 2 and ((c > 0) & (c < np.inf)).all() for c in cells)
    if len(cells) != len(grids) or not all(is_valid):
        raise ValueError(
            f"shapes must hold a list of (width, height) above 0 for each of {len(grids)} strides"
        )
    return tile(size, grids, cells, list(strides), 0.5, pixels)


def covering_grids(size: tuple[float, float], strides: Sequence[float]) -> list[tuple[int, int]]:
    """The rows and columns of cells that cover an image at each stride."""
    if np.ndim(strides) != 1 or not len(strides):
        raise TypeError(f"strides must be a list, such as [8, 16, 32]; got {strides!r}")
    steps = [number(stride, "strides", 1, math.inf) for stride in strides]
    return [(math.ceil(size[0] / step), math.ceil(size[1] / step)) for step in steps]


def _require_lists(**arguments: Any) -> None:
    for name, value in arguments.items():
        if np.isscalar(value):
            raise TypeError(f"{name} must be a list, such as [{value!r}]")


def _positive(values: Any, name: str) -> Array:
    array = np.atleast_1d(require_real(np.asarray(values), name)).astype(np.float64)
    if array.ndim != 1 or not np.all((array > 0) & (array < np.inf)):
        raise ValueError(f"{name} must be finite numbers above 0, got {values}")
    return array


def _per_level(ratios: Sequence[Any], grids: Sequence[Grid]) -> list[Array]:
    if all(np.ndim(entry) == 0 for entry in ratios):
        ratios = [ratios] * len(grids)
    if len(ratios) != len(grids):
        raise ValueError(f"ratios must be one list, or one for each of {len(grids)} grids")
    return [_positive(entry, "ratios") for entry in ratios]


def _y_and_x(value: Any, name: str) -> tuple[Any, Any]:
    if np.shape(value) not in ((), (2,)):
        raise ValueError(f"each of {name} must be one number or two, got {value}")
    return (value, value) if np.ndim(value) == 0 else (value[0], value[1])


def tile(
    image_shape: tuple[float, float],
    grids: Sequence[Grid],
    cells: Sequence[Array],
    steps: Sequence[Step] | None,
    offset: float,
    pixels: bool,
    in_fractions: bool = False,
) -> Anchors:
    """Repeat each level's (K, 2) widths and heights over its grid.

    Small boxes tie across anchors, so one ulp changes matches. `in_fractions` computes in float32
    fractions of the image, which gives the bits of torchvision's SSD.
    """
    shapes = tuple(
        (whole_number(rows, "grids", 1), whole_number(columns, "grids", 1))
        for rows, columns in (_y_and_x(entry, "grids") for entry in grids)
    )
    counts = [math.prod(shape) * len(cell) for shape, cell in zip(shapes, cells, strict=True)]
    if not counts or not all(counts):
        raise ValueError("anchors need at least one grid, and a size and a ratio for each")
    require_indexable(sum(counts), "anchors")
    if steps is None:
        steps = [(image_shape[0] / rows, image_shape[1] / columns) for rows, columns in shapes]
    if len(steps) != len(shapes):
        raise ValueError(f"steps must hold an entry for each of {len(shapes)} grids, got {steps}")

    boxes = aligned_empty((sum(counts), 4), np.float32)
    spacing = []
    levels = np.split(boxes, np.cumsum(counts)[:-1])
    for level, shape, cell, step in zip(levels, shapes, cells, steps, strict=True):
        strides = _positive(_y_and_x(step, "steps"), "steps")
        step_y, step_x = strides.tolist()
        spacing.append((offset * step_x, offset * step_y, step_x, step_y))
        # One row's x and one column's y, each with 0 in the other's place, add up to the level.
        parts = [np.zeros((count, len(cell), 4), np.float32) for count in shape]
        for part, axis, side, stride in zip(parts, (1, 0), image_shape, strides, strict=True):
            places, halves = np.arange(len(part))[:, None] + offset, cell[:, axis] / 2
            if in_fractions:
                centres = places.astype("f4") / np.float32(side / stride)
                halves, scale = (halves / side).astype("f4"), side if pixels else 1
            else:
                centres, scale = places * stride, 1 if pixels else 1 / side
            part[..., axis] = (centres - halves) * scale
            part[..., axis + 2] = (centres + halves) * scale
        np.add(parts[0][:, None], parts[1], out=level.reshape(*shape, -1, 4))
    per_cell, level_strides = tuple(map(len, cells)), tuple(max(each[2:]) for each in spacing)
    return Anchors(
        boxes, shapes, per_cell, image_shape, level_strides, tuple(spacing), bool(pixels)
    )
