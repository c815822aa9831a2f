"""Image sizes that are missing, or that the boxes contradict."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ._messages import AnnotationError, HintedError, PictureNotFoundError, progress_bar
from ._pictures import Picture
from ._report import Finding
from ._table import Table

_PATIENCE = 50  # If so many images are missing, the annotations came without them.
_OVERSHOOT = 1  # pixels by which tools pass the border of an image of the right size


def settle_sizes(table: Table) -> Table:
    """The table with a size for every image, less the bad files that have no credible one."""
    if table.sizes is None:
        return table
    sizes, reach = table.sizes, _reach(table)
    missing = (sizes == 0).any(axis=1)
    beyond = (reach - table.origin > sizes + _OVERSHOOT).any(axis=1)
    normalized = ((reach > 0) & (reach <= 1)).all(axis=1) & _has_fractions(table)

    good = np.ones(len(sizes), bool)
    for image in np.flatnonzero(missing | beyond | normalized).tolist():
        file, picture = table.files[image], table.pictures[image]
        try:
            if normalized[image]:
                raise AnnotationError("the corners look like 0..1, but must be in pixels")
            if missing[image]:
                sizes[image] = width, height = _size_from(picture)
                table.report.sized_from_image.append(Finding(file, None, f"{width} x {height}"))
            else:
                _check_stated_size(picture, sizes[image], reach[image] - table.origin)
        except AnnotationError as error:
            table.report.add_bad_file(file, error)
            good[image] = False
    return table if good.all() else table.with_images(good)


def wrong_sizes(table: Table, progress: bool) -> list[Finding]:
    """The images whose files have another size than the table states."""
    findings, any_found = [], False
    stated = [] if table.sizes is None else table.sizes.tolist()
    for image in progress_bar(range(len(stated)), "Measuring", "image", progress):
        try:
            actual, any_found = table.pictures[image].size(), True
        except HintedError:
            if image >= _PATIENCE and not any_found:
                break
        else:
            if list(actual) != stated[image]:
                detail = contradiction(actual, stated[image])
                findings.append(Finding(table.files[image], None, detail))
    return findings


def contradiction(actual: Iterable[int], stated: Iterable[int]) -> str:
    """Two widths and heights in words."""
    return "the image is {} x {}, but its annotation says {} x {}".format(*actual, *stated)


def _reach(table: Table) -> NDArray[np.float64]:
    """The largest x and y in each image."""
    reach = np.zeros((2, len(table.ids)))
    for axis in (0, 1):
        far = table.rows.corners[:, axis + 2]
        np.maximum.at(reach[axis], table.rows.images, np.where(np.isfinite(far), far, 0))
    return reach.T


def _has_fractions(table: Table) -> NDArray[np.bool_]:
    """Which images have a box that lies within the first pixel, and does not fill it."""
    rows = table.rows.take(np.flatnonzero(table.rows.corners[:, 2] <= 1))
    found = np.zeros(len(table.ids), bool)
    found[rows.images[((rows.corners > 0) & (rows.corners < 1)).any(axis=1)]] = True
    return found


def _size_from(picture: Picture) -> tuple[int, int]:
    try:
        return picture.size()
    except PictureNotFoundError as error:
        problem = "the size is missing or 0, and there is no image to take it from"
        raise AnnotationError(problem, *error.hints) from None
    except AnnotationError as error:
        raise AnnotationError(f"the size is missing or 0, and {error}") from None


def _check_stated_size(
    picture: Picture, stated: NDArray[np.int32], reach: NDArray[np.float64]
) -> None:
    try:
        actual = picture.size()
    except HintedError:
        return  # With nothing to go by, the boxes are clipped.
    if (reach <= np.add(actual, _OVERSHOOT)).all():
        raise AnnotationError(f"{contradiction(actual, stated)}, which its boxes do not fit")
