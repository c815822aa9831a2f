"""Image sizes that are missing, or that the boxes contradict."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._messages import AnnotationError, HintedError, PictureNotFoundError, progress_bar
from ._report import Finding
from ._table import Table

_OVERSHOOT = 1  # pixels by which tools pass the border of an image of the right size


def resolve_sizes(table: Table) -> Table:
    """The table with a size for every image, less the bad files that have no credible one."""
    if table.sizes is None:
        return table
    sizes, max_xy = table.sizes, _max_coordinates(table)
    missing = (sizes == 0).any(axis=1)
    beyond = (max_xy - table.origin > sizes + _OVERSHOOT).any(axis=1)
    normalized = (max_xy.min(axis=1) > 0) & (max_xy.max(axis=1) <= 1)
    tiny = table.rows.take(normalized[table.rows.images])  # A box may fill the first pixel, though.
    fractions = ((tiny.xyxy > 0) & (tiny.xyxy < 1)).any(axis=1)
    normalized &= np.isin(np.arange(len(sizes)), tiny.images[fractions])

    good = np.ones(len(sizes), bool)
    for image in np.flatnonzero(missing | beyond | normalized).tolist():
        file = table.files[image]
        try:
            if normalized[image]:
                raise AnnotationError("the boxes look normalized, and must be in pixels")
            if missing[image]:
                sizes[image] = width, height = _size_from(table, image)
                table.report.sized_from_image.append(Finding(file, None, f"{width} x {height}"))
            else:
                _check_stated_size(table, image, sizes[image], max_xy[image] - table.origin)
        except AnnotationError as error:
            table.report.add_bad_file(file, error)
            good[image] = False
    return table if good.all() else table.with_images(good)


def wrong_sizes(table: Table, progress: bool) -> list[Finding]:
    """The images whose files have another size than the table states."""
    findings, stated = [], [] if table.sizes is None else table.sizes.tolist()
    for image in progress_bar(range(len(stated)), "Measuring", "image", progress):
        with suppress(HintedError):
            if list(actual := table.measure(image)) != stated[image]:
                detail = contradiction(actual, stated[image])
                findings.append(Finding(table.files[image], None, detail))
    return findings


def contradiction(actual: Iterable[int], stated: Iterable[int]) -> str:
    """Two widths and heights in words."""
    return "the image is {} x {}, but its annotation says {} x {}".format(*actual, *stated)


def _max_coordinates(table: Table) -> NDArray[np.float64]:
    """The largest x and y in each image."""
    max_xy = np.zeros((2, len(table.ids)))
    for axis in (0, 1):
        far = table.rows.xyxy[:, axis + 2]
        np.maximum.at(max_xy[axis], table.rows.images, np.where(np.isfinite(far), far, 0))
    return max_xy.T


def _size_from(table: Table, image: int) -> tuple[int, int]:
    try:
        return table.measure(image)
    except PictureNotFoundError as error:
        problem = "the size is missing or 0, and there is no image to take it from"
        raise AnnotationError(problem, *error.hints) from None
    except AnnotationError as error:
        raise AnnotationError(f"the size is missing or 0, and {error}") from None


def _check_stated_size(table: Table, image: int, stated: Iterable[int], max_xy: Any) -> None:
    try:
        actual = table.measure(image)
    except HintedError:
        return  # With nothing to go by, the boxes are clipped.
    if (max_xy <= np.add(actual, _OVERSHOOT)).all():
        raise AnnotationError(f"{contradiction(actual, stated)}, which its boxes do not fit")
