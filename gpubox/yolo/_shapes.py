"""What the values after a class mean: a box, a box with keypoints, or a polygon."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data._classes import MAX_LABEL
from ..data._repair import in_any_corner
from ._text import Lines

_BOX_VALUES = 4
_REACH = 0.5  # how far a value may lie outside 0..1


class Shapes(NamedTuple):
    """Each line read both ways, since only the whole dataset tells keypoints from polygons."""

    files: NDArray[np.intp]
    numbers: NDArray[np.intp]
    classes: NDArray[np.float64]
    counts: NDArray[np.intp]  # of values after the class
    first_four: NDArray[np.float64]
    hulls: NDArray[np.float64]
    has_flags: NDArray[np.bool_]  # every third later value is a visibility
    points_in_box: NDArray[np.bool_]  # the later pairs lie in the box of the first four


def shapes_of(lines: Lines) -> Shapes:
    """Both readings, so that the values need not be kept."""
    counts, total = lines.counts - 1, len(lines.counts)
    if (counts == _BOX_VALUES).all():
        first_four = lines.values.reshape(-1, 5)[:, 1:]
    else:
        first_four = lines.values.take(lines.starts[:, None] + np.arange(1, 5), mode="clip")
    hulls, has_flags = np.zeros((total, 4)), np.zeros(total, bool)
    points_in_box = np.zeros(total, bool)
    if (polygons := np.flatnonzero((counts > _BOX_VALUES) & (counts % 2 == 0))).size:
        hulls[polygons] = _hulls(lines, polygons)
    # Rows with keypoints are all of one length.
    longer = np.flatnonzero(counts > _BOX_VALUES)
    if longer.size and (counts[longer] == counts[longer[0]]).all():
        later = lines.values[lines.starts[longer, None] + np.arange(5, counts[longer[0]] + 1)]
        if later.shape[1] % 3 == 0:
            has_flags[longer] = np.isin(later[:, 2::3], (0, 1, 2)).all(axis=1)
        if later.shape[1] % 2 == 0:
            points = later.reshape(len(longer), -1, 2)
            shown = _within(points, first_four[longer, None])
            points_in_box[longer] = (shown | ~points.any(axis=2)).all(axis=1)
    classes = lines.values[lines.starts]
    return Shapes(*lines[:2], classes, counts, first_four, hulls, has_flags, points_in_box)


def _hulls(lines: Lines, polygons: NDArray[np.intp]) -> NDArray[np.float64]:
    chosen = np.zeros(len(lines.counts), bool)
    chosen[polygons] = True
    coordinates = np.repeat(chosen, lines.counts)
    coordinates[lines.starts] = False
    x, y = lines.values[coordinates].reshape(-1, 2).T
    vertices = lines.counts[polygons] // 2
    firsts = np.cumsum(vertices) - vertices
    return np.stack([f.reduceat(v, firsts) for f in (np.minimum, np.maximum) for v in (x, y)], 1)


def _within(points: NDArray[np.float64], boxes: NDArray[np.float64]) -> NDArray[np.bool_]:
    inside = np.abs(points - boxes[..., :2]) <= boxes[..., 2:] * 0.6
    return inside[..., 0] & inside[..., 1]


def interpret(
    shapes: Shapes, keypoint_values: int | None
) -> tuple[NDArray[np.float64], Iterator[tuple[int, str]]]:
    """The corners of every line, and the lines that make no sense, each with its problem."""
    counts, classes = shapes.counts, shapes.classes
    longer = counts > _BOX_VALUES
    in_doubt = np.zeros(len(counts), bool)
    if keypoint_values is None:
        keypoint_values = 0
        if longer.any() and np.ptp(counts[longer]) == 0:
            if shapes.has_flags[longer].all():
                keypoint_values = int(counts[longer][0]) - _BOX_VALUES
            elif _may_be_keypoints(shapes, longer):
                in_doubt = longer
    is_box = (counts == _BOX_VALUES) | (counts == _BOX_VALUES + keypoint_values)
    is_polygon = longer & ~is_box & (counts % 2 == 0) & (keypoint_values == 0)

    written = shapes.first_four
    x, y, width, height = written.T
    corners = np.stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 1)
    if is_polygon.any():
        corners[is_polygon] = shapes.hulls[is_polygon]
        written = np.where(is_polygon[:, None], shapes.hulls, written)
    problems = {
        "has {count} values after the class; a box has 4, and a polygon an even number. "
        "A further column, such as a detection's score, must be removed": ~is_box & ~is_polygon,
        "the class is {label:g}, but must be a whole number from 0": (
            (classes < 0) | (classes >= MAX_LABEL) | (classes != np.floor(classes))
        ),
        "the values {values} must be in 0..1; are they in pixels?": in_any_corner(
            np.abs(written - 0.5) > 0.5 + _REACH
        ),
        "could be a polygon, or a box with keypoints; give the dataset a YAML file with "
        "`kpt_shape`, or with `task: segment`": in_doubt,
    }

    def explained() -> Iterator[tuple[int, str]]:
        for problem, wrong in problems.items():
            rows = np.flatnonzero(wrong)
            for row in rows[np.unique(shapes.files[rows], return_index=True)[1]].tolist():
                values = ", ".join(f"{value:g}" for value in written[row])
                yield row, problem.format(count=counts[row], label=classes[row], values=values)

    return corners, explained()


def _may_be_keypoints(shapes: Shapes, longer: NDArray[np.bool_]) -> bool:
    """Polygons seldom have one length, unless they are rotated boxes, and stray no vertex."""
    first_four = shapes.first_four[longer]
    strays = not _within(first_four[:, 2:], first_four).all()
    is_regular = len(first_four) > 2 and shapes.counts[longer][0] > 8
    return bool(shapes.points_in_box[longer].mean() > 0.9 and (strays or is_regular))
