"""Finding the levels and grids in a flat list of points."""

from itertools import pairwise
from typing import Any

import numpy as np

from .._arrays import Array, to_numpy
from .._core.arguments import require_indexable, require_real
from ._levels import fit_lattice


def read_points(points: Any, strides: Any) -> tuple[Array, Array]:
    """Checked (A, 2) centres and (A,) strides, in float64."""
    centres, own = (
        require_real(to_numpy(values, name), name).astype(np.float64)
        for name, values in (("points", points), ("strides", strides))
    )
    count = centres.shape[:1]
    if centres.shape[1:] != (2,) or not len(centres) or own.shape not in (count, (*count, 1)):
        raise ValueError(
            f"points must have shape (A, 2) and strides (A,), got {centres.shape} and {own.shape}"
        )
    require_indexable(len(centres), "points")
    if not (np.isfinite(centres).all() and ((own > 0) & (own < np.inf)).all()):
        raise ValueError("points must be finite, and strides finite and above 0")
    return centres, own.reshape(-1)


def find_levels(centres: Array, strides: Array) -> tuple[Any, Any, Any]:
    """The `grids`, `strides` and `spacing` of `Anchors`."""
    bounds = [0, *(np.flatnonzero(np.diff(strides)) + 1).tolist(), len(strides)]
    levels = [
        _read_level(centres[start:stop], float(strides[start])) for start, stop in pairwise(bounds)
    ]
    grids, level_strides, spacing = zip(*levels, strict=True)
    return grids, level_strides, spacing


def _read_level(centres: Array, stride: float) -> tuple[Any, float, Any]:
    columns = int(np.count_nonzero(centres[:, 1] == centres[0, 1]))
    steps, error = fit_lattice(centres, columns, stride)
    if error > stride / 100 or steps.min() <= 0:
        raise ValueError(
            f"the points of stride {stride:g} are no regular grid of x and y, listed row by row"
        )
    if steps.max() < stride / 2 or steps.min() < stride / 4:
        raise ValueError(
            f"the points of stride {stride:g} are {steps.min():g} apart, so not in pixels. "
            "Multiply points that count cells by their strides"
        )
    return (len(centres) // columns, columns), stride, (*centres[0].tolist(), *steps.tolist())
