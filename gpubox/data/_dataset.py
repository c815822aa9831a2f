"""A loaded dataset and its padded batches."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import aligned_empty, to_numpy
from ._classes import distinct
from ._messages import AnnotationError, HintedError, PictureNotFoundError, counted, progress_bar
from ._policy import Policy, warn_of_losses
from ._repair import in_any_corner, repair
from ._report import Finding
from ._sizes import contradiction
from ._table import Table, numbered_within

Indices = Iterable[int]


class Objects(NamedTuple):
    """Objects as their files have them, neither clipped nor dropped: what scores are taken on."""

    images: NDArray[np.intp]
    """Which of the images asked for each object is in, ascending."""
    boxes: NDArray[np.float64]
    """`(N, 4)` corners in pixels, counted from 0."""
    labels: NDArray[np.int32]
    difficult: NDArray[np.bool_]
    crowd: NDArray[np.bool_]
    areas: NDArray[np.float64]
    """As COCO states them, or else those of the boxes."""


class _Selection:
    """Some rows of the table, by image."""

    def __init__(self, table: Table, chosen: NDArray[np.bool_]) -> None:
        self.rows = np.flatnonzero(chosen)
        self._counts = np.bincount(table.rows.images[self.rows], minlength=len(table.ids))
        self._starts = np.cumsum(self._counts) - self._counts

    def padded(self, images: NDArray[np.intp]) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
        """Which places of a `(B, G)` batch are real, and the row at each."""
        counts = self._counts[images]
        columns = np.arange(counts.max(initial=0))
        real = columns < counts[:, None]
        return real, self.rows[(self._starts[images, None] + columns)[real]]

    def flat(self, images: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The rows of `images` end to end, after the place of each row's image among them."""
        places, numbers = numbered_within(self._counts[images])
        return places, self.rows[self._starts[images[places]] + numbers - 1]


class Dataset:
    """Annotations that are ready to train on, as `load` returns them.

    It holds flat arrays and no open file, so it pickles cheaply for loader workers.

    Attributes:
        ids: Each image's name, without a suffix. Where two are alike, all have their folders.
        original_ids: Each image's id in a COCO file; for other formats, `ids`.
        class_names: The name of label `k` is `class_names[k - 1]`.
        category_ids: Likewise, COCO's category id or YOLO's class number; for VOC, the label.
        report: What was repaired or left out.
    """

    def __init__(self, table: Table, policy: Policy) -> None:
        self._table = table = policy.usable(table)
        by_name, self.class_names, self.category_ids = policy.labelling(table)
        self.ids, self.original_ids, self.report = table.ids, table.original_ids, table.report
        self._labels = by_name[table.rows.classes]
        self._boxes, trained, ignored = repair(table, self._labels, policy.difficult)
        self._trained, self._ignored = _Selection(table, trained), _Selection(table, ignored)

        skipped = set(table.rows.classes[self._labels == 0].tolist())
        warn_of_losses(self.report, distinct(table.names[k] for k in skipped), stacklevel=3)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Dataset of {self.summary()}>"

    def summary(self) -> str:
        """The counts of images, boxes and classes, in words."""
        regions = len(self._ignored.rows)
        return (
            f"{counted(len(self), 'image')}, {counted(self.box_count, 'box')}, "
            + (f"{counted(regions, 'ignore region')}, " if regions else "")
            + counted(len(self.class_names), "class")
        )

    @property
    def box_count(self) -> int:
        """How many boxes there are to train on."""
        return len(self._trained.rows)

    def batch(self, indices: Indices) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Boxes `(B, G, 4)` in 0..1 and labels `(B, G)` of the images at `indices`.

        G is the most boxes in any of these images, and the other rows are zeros.
        """
        real, rows = self._trained.padded(self.positions(indices))
        return _padded(self._boxes, real, rows), _padded(self._labels, real, rows)

    def ignore_regions(self, indices: Indices) -> NDArray[np.float32]:
        """Crowds, and difficult boxes if `difficult="ignore"`, as zero-padded `(B, R, 4)`."""
        return _padded(self._boxes, *self._ignored.padded(self.positions(indices)))

    def objects(self, indices: Indices) -> Objects:
        """The ground truth of the images at `indices`, in pixels, in every `difficult` mode."""
        images, table = self.positions(indices), self._table
        finite = ~in_any_corner(~np.isfinite(table.rows.corners))
        places, chosen = _Selection(table, finite & (self._labels > 0)).flat(images)
        rows = table.rows.take(chosen)
        boxes = rows.corners - table.origin
        if table.sizes is None:
            boxes *= np.tile(self.shapes_of(images)[:, ::-1], 2)[places]
        box_areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
        areas = np.where(np.isnan(rows.areas), box_areas, rows.areas)
        return Objects(places, boxes, self._labels[chosen], rows.difficult, rows.crowd, areas)

    @property
    def image_shapes(self) -> NDArray[np.int32]:
        """`(height, width)` of each image. For YOLO, the first use reads every image's header."""
        self.shapes_of(np.flatnonzero(self._shapes[:, 0] == 0))
        return self._shapes

    def shapes_of(self, indices: Indices) -> NDArray[np.int32]:
        """`image_shapes[indices]`, which for YOLO needs only these images."""
        images = self.positions(indices)
        for image in images[self._shapes[images, 0] == 0].tolist():
            try:
                self._shapes[image, ::-1] = self._table.pictures[image].size()
            except HintedError as error:
                need = f"this needs the size of {self.ids[image]!r}, which YOLO labels do not hold"
                raise AnnotationError(f"{need}, and {error.problem}", *error.hints) from None
        return self._shapes[images]

    @cached_property
    def _shapes(self) -> NDArray[np.int32]:
        sizes = self._table.sizes
        return np.zeros((len(self), 2), np.int32) if sizes is None else sizes[:, ::-1].copy()

    def image_path(self, index: int) -> Path:
        """The image file at `index`."""
        return self._table.pictures[self.positions([index])[0]].find()

    def check_image_sizes(self, *, progress: bool = False) -> list[Finding]:
        """The images whose file has another size than stated. They go into the report as well."""
        table = self._table
        if table.sizes is None:
            return []
        self.report.wrong_size, any_found = [], False
        for image in progress_bar(range(len(self)), "Measuring", "image", progress):
            try:
                actual, any_found = table.pictures[image].size(), True
            except PictureNotFoundError:
                if image >= 100 and not any_found:  # The annotations came without their images.
                    break
                continue
            except AnnotationError:
                continue
            if actual != tuple(table.sizes[image]):
                detail = contradiction(actual, table.sizes[image])
                self.report.wrong_size.append(Finding(table.files[image], None, detail))
        return self.report.wrong_size

    def annotation_files(self) -> list[str]:
        """The paths of the files that were read."""
        return [f"{self._table.folder}/{file}" for file in self._table.sources]

    def would_show(self, path: Path) -> bool:
        """Whether a picture saved as `path` could be taken for an image of the dataset."""
        pictures = self._table.pictures
        folders = [f for f in set().union(*{p.folders for p in pictures}) if f.is_dir()]
        if not any(path.parent.samefile(folder) for folder in folders):
            return False
        # The neighbours of the files that were read count too: they may be of another split.
        beside = (file.name for folder in folders for file in folder.iterdir())
        names = {*(n for n in beside if n != path.name), *(p.filename for p in pictures)}
        stem = path.stem.casefold()
        similar = (PureWindowsPath(name) for name in map(str.casefold, names) if stem in name)
        return self._table.pictures_are_images or any(stem in (n.stem, n.name) for n in similar)

    def positions(self, indices: Any) -> NDArray[np.intp]:
        """`indices` checked, and counted from the front."""
        if not isinstance(indices, Iterable):
            raise TypeError(f"indices must be a sequence, such as [0]; got {indices!r}")
        given = to_numpy(indices) if hasattr(indices, "shape") else np.array(list(indices))
        if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
            raise TypeError(
                f"indices must be a flat sequence of integers, got {given.dtype} {given.shape}"
            )
        outside = (given < -len(self)) | (given >= len(self))
        if outside.any():
            raise IndexError(
                f"index {given[outside][0]} is out of range for {counted(len(self), 'image')}"
            )
        return given.astype(np.intp) % len(self)


def _padded(column: NDArray[Any], real: NDArray[np.bool_], rows: NDArray[np.intp]) -> NDArray[Any]:
    padded = aligned_empty((*real.shape, *column.shape[1:]), column.dtype)
    padded.fill(0)
    padded[real] = column.take(rows, axis=0)
    return padded
