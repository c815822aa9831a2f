"""What the values after a class mean: a box, one with a track id or keypoints, or a polygon."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data import AnnotationError
from ..data._classes import MAX_LABEL
from ._text import Lines

_BOX_VALUES = 4
_OVERHANG = 0.5  # how far a box's value may lie outside 0..1; a vertex may lie twice as far


class Shapes(NamedTuple):
    """Each line read in every way, since only the whole dataset tells which is meant."""

    files: NDArray[np.intp]
    numbers: NDArray[np.intp]
    classes: NDArray[np.float64]
    counts: NDArray[np.intp]  # of values after the class
    first_four: NDArray[np.float64]
    hulls: NDArray[np.float64]
    has_flags: NDArray[np.bool_]  # a track id follows the box, or points with their visibility
    points_in_box: NDArray[np.bool_]  # the later pairs lie in the box of the first four
    is_outline: NDArray[np.bool_]  # neither boxes on one line nor more columns would look so


class Meaning(NamedTuple):
    """What the rows of a dataset are, besides plain boxes."""

    extra: int = 0  # how many values after a box are passed over
    polygons: bool = False
    in_doubt: bool = False


@np.errstate(all="ignore")  # An infinite value is refused later, with its line.
def shapes_of(lines: Lines) -> Shapes:
    """All readings, so that the values need not be kept."""
    counts, total = lines.counts - 1, len(lines.counts)
    first_six = lines.values.take(lines.starts[:, None] + np.arange(1, 7), mode="clip")
    first_four, is_whole = first_six[:, :4], first_six[:, 4:] == np.floor(first_six[:, 4:])
    hulls, points_in_box = np.zeros((total, 4)), np.zeros(total, bool)
    has_flags = (counts == 5) & is_whole[:, 0]
    if (polygons := np.flatnonzero((counts > _BOX_VALUES) & (counts % 2 == 0))).size:
        hulls[polygons] = _hulls(lines, polygons)
    # Rows with keypoints are of one length, but for a few bad ones.
    lengths, uses = np.unique(counts[counts > 5], return_counts=True)
    for length in lengths[4 * uses >= uses.sum()]:
        (alike,) = (counts == length).nonzero()
        later = lines.values[lines.starts[alike, None] + np.arange(5, length + 1)]
        if later.shape[1] % 3 == 0:
            has_flags[alike] = np.isin(later[:, 2::3], (0, 1, 2)).all(axis=1)
        if later.shape[1] % 2 == 0:
            points = later.reshape(len(alike), -1, 2)
            shown = _within(points, first_four[alike, None])
            points_in_box[alike] = (shown | ~points.any(axis=2)).all(axis=1)
    # Boxes that share a line have four values each, or five if a space is left before the class.
    is_outline = (counts > _BOX_VALUES) & (counts % 4 == 2) & ~((counts % 5 == 4) & is_whole[:, 0])
    is_outline &= (counts != 6) | ~(is_whole[:, 0] | is_whole[:, 1]) | (first_four[:, 0] > 2)
    known = *lines[:2], lines.values[lines.starts], counts
    return Shapes(*known, first_four, hulls, has_flags, points_in_box, is_outline)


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


@np.errstate(all="ignore")
def meaning_of(shapes: Shapes, keypoint_values: int | None) -> Meaning:
    """As the dataset states it, or else as its usual row has it."""
    counts = shapes.counts
    longer = counts[counts > _BOX_VALUES]
    if keypoint_values is not None or not longer.size:
        return Meaning(keypoint_values or 0, polygons=keypoint_values == 0)
    usual = int(np.bincount(longer).argmax())
    alike = counts == usual
    if 3 * alike.sum() >= 2 * len(longer):
        if shapes.has_flags[alike].mean() > 0.9:
            return Meaning(usual - _BOX_VALUES, bool(usual == 5 and shapes.is_outline.any()))
        if _may_be_keypoints(shapes, alike):
            return Meaning(usual - _BOX_VALUES, in_doubt=True)
    # Boxes that were written without line ends make one line of each file.
    are_joined = _BOX_VALUES in counts and np.diff(shapes.files).all()
    are_usual = 2 * (longer % 4 == 0).sum() >= len(counts) and not are_joined
    return Meaning(polygons=bool(are_usual or shapes.is_outline.any()))


@np.errstate(all="ignore")
def interpret(shapes: Shapes, meaning: Meaning) -> tuple[NDArray[np.float64], dict[int, Exception]]:
    """The xyxy of every line, and the problem of each file with a line that does not fit."""
    counts, classes = shapes.counts, shapes.classes
    has_extra = (counts == _BOX_VALUES + meaning.extra) & (shapes.has_flags | (meaning.extra != 1))
    is_box = (counts == _BOX_VALUES) | has_extra
    is_polygon = (counts > _BOX_VALUES) & (counts % 2 == 0) & meaning.polygons
    usual = "4, or an even number" if meaning.polygons else _BOX_VALUES + meaning.extra

    written = shapes.first_four
    x, y, width, height = written.T
    xyxy = np.stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 1)
    if is_polygon.any():
        xyxy[is_polygon] = shapes.hulls[is_polygon]
        written = np.where(is_polygon[:, None], shapes.hulls, written)
    is_beyond = np.abs(written - 0.5) > 0.5 + _OVERHANG * (1 + is_polygon[:, None])
    problems = {
        "has {count} values after the class, but a box has 4": counts < _BOX_VALUES,
        f"has {{count}} values after the class, but this dataset's rows have {usual}. Remove "
        "extra columns, such as a detection's score, and give each box a line of its own. For "
        "polygons, write `task: segment` in the YAML file": ~is_box & ~is_polygon,
        "the class is {label:g}, but must be a whole number from 0": (
            (classes < 0) | (classes >= MAX_LABEL) | (classes != np.floor(classes))
        ),
        "the values {values} must be normalized; are they in pixels?": is_beyond.any(axis=1),
        "could be a polygon, or a box with keypoints; give the dataset a YAML file with "
        "`kpt_shape`, or with `task: segment`": has_extra & meaning.in_doubt,
    }
    errors: dict[int, Exception] = {}
    for problem, wrong in problems.items():
        rows = np.flatnonzero(wrong)
        for row in rows[np.unique(shapes.files[rows], return_index=True)[1]].tolist():
            values = ", ".join(f"{value:g}" for value in written[row])
            cause = problem.format(count=counts[row], label=classes[row], values=values)
            error = AnnotationError(f"line {shapes.numbers[row]}: {cause}")
            errors.setdefault(int(shapes.files[row]), error)
    return xyxy, errors


def _may_be_keypoints(shapes: Shapes, alike: NDArray[np.bool_]) -> bool:
    """Polygons seldom have one length, unless they are rotated boxes, and stray no vertex."""
    first_four = shapes.first_four[alike]
    strays = not _within(first_four[:, 2:], first_four).all()
    is_regular = len(first_four) > 2 and shapes.counts[alike][0] > 8
    return bool(shapes.points_in_box[alike].mean() > 0.9 and (strays or is_regular))
