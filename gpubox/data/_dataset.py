"""A loaded dataset and its padded batches."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arrays import aligned_empty, to_numpy
from .._boxes import crop_boxes, letterbox_window
from .._core.results import Detections
from .._core.stored import public, unversioned, versioned
from ._arrays import table_of
from ._classes import Classes, ClassMap, distinct
from ._detections import in_pixels
from ._messages import AnnotationError, HintedError, counted
from ._pictures import could_be_among
from ._policy import Policy, warn_of_losses
from ._repair import repair
from ._report import Finding
from ._sizes import wrong_sizes
from ._stored import table_from_fields, table_to_fields
from ._table import Table, numbered_within

Indices = Iterable[int]
Shape = Sequence[int]

_INNER = "_table", "_labels", "_boxes", "_trained", "_ignored", "_shapes", "report"


class Objects(NamedTuple):
    """The ground truth as its files have it, neither clipped nor dropped, from `Dataset.objects`.

    Attributes:
        images: Which of the images asked for each object is in, ascending.
        boxes: `(N, 4)` xyxy in pixels, counted from 0.
        labels: From 1.
        difficult, crowd: VOC's flag, and COCO's `iscrowd` or `ignore`.
        areas: As COCO states them, or else those of the boxes.
    """

    images: NDArray[np.intp]
    boxes: NDArray[np.float64]
    labels: NDArray[np.int32]
    difficult: NDArray[np.bool_]
    crowd: NDArray[np.bool_]
    areas: NDArray[np.float64]


class _Selection:
    """Some rows of the table, by image."""

    def __init__(self, table: Table, rows: NDArray[np.intp]) -> None:
        self.rows = rows
        self._counts = np.bincount(table.rows.images[self.rows], minlength=len(table.ids))
        self._starts = np.cumsum(self._counts) - self._counts

    def padded(self, images: NDArray[np.intp]) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
        """Which places of a `(B, G)` batch hold a box, and the row at each."""
        counts = self._counts[images]
        columns = np.arange(counts.max(initial=0))
        is_valid = columns < counts[:, None]
        return is_valid, self.rows[(self._starts[images, None] + columns)[is_valid]]

    def flat(self, images: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The rows of `images` end to end, after the place of each row's image among them."""
        places, numbers = numbered_within(self._counts[images])
        return places, self.rows[self._starts[images[places]] + numbers - 1]


@public
class Dataset:
    """Annotations that are ready to train on, as `load` returns them.

    It holds flat arrays and no open file, so it pickles cheaply for loader workers. In all methods,
    `indices` are places among `ids`, and `letterbox` is a network's input `(height, width)` that
    the images are scaled and padded into; without it, they are taken as stretched.

    >>> data = gpubox.load("examples/sample_coco")
    >>> data.ids, data.original_ids, data.class_names, data.category_ids, data.box_count
    (['yard'], [7], ['bird', 'dog'], [16, 18], 1)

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
        self._trained = _Selection(table, np.flatnonzero(trained))
        self._ignored = _Selection(table, np.flatnonzero(ignored))

        skipped = set(table.rows.classes[self._labels == 0].tolist())
        warn_of_losses(self.report, distinct(table.names[k] for k in skipped), stacklevel=3)

    @classmethod
    def from_arrays(
        cls, boxes: ArrayLike, labels: ArrayLike, image_shapes: ArrayLike, class_names: Classes
    ) -> "Dataset":
        """A dataset from anywhere else, repaired and reported on like one from files.

        >>> gpubox.Dataset.from_arrays([[[10, 20, 50, 40]], []], [[2], []], (50, 100), ["a", "b"])
        <Dataset of 2 images, 1 box, 2 classes>

        Args:
            boxes: xyxy in pixels: a list of `(G, 4)`, or `(N, G, 4)` padded with zeros.
            labels: Likewise, from 1.
            image_shapes: `(height, width)`, for all images or for each.
            class_names: The name of label `k` at index `k - 1`.
        """
        names = ClassMap(class_names).names()
        return cls(table_of(boxes, labels, image_shapes, names), Policy(names, "keep", "raise"))

    def __getstate__(self) -> dict[str, Any]:
        own = {name: x for name, x in vars(self).items() if name not in _INNER}
        return versioned(
            {
                "table": table_to_fields(self._table),
                "labels": self._labels,
                "boxes": self._boxes,
                "trained": self._trained.rows,
                "ignored": self._ignored.rows,
                "attributes": own,
            }
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "version" not in state:  # Version 1 is the object's own attributes.
            vars(self).update(state)
            return
        stored = unversioned(state, "Dataset")
        self._table = table = table_from_fields(stored["table"])
        self._labels, self._boxes, self.report = stored["labels"], stored["boxes"], table.report
        self._trained = _Selection(table, stored["trained"])
        self._ignored = _Selection(table, stored["ignored"])
        vars(self).update(stored["attributes"])

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Dataset of {self.summary()}>"

    def summary(self) -> str:
        """The counts of images, boxes and classes, in words.

        >>> gpubox.load("examples/sample_coco").summary()
        '1 image, 1 box, 1 ignore region, 2 classes'
        """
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

    def batch(
        self, indices: Indices, *, letterbox: Shape | None = None
    ) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """The ground truth of the images at `indices`, stretched or fitted into `letterbox`.

        >>> gpubox.load("examples/sample_coco").batch([0], letterbox=(64, 64))
        (array([[[0.25 , 0.375, 0.75 , 0.625]]], dtype=float32), array([[2]], dtype=int32))

        Returns:
            Normalized xyxy `(B, G, 4)` and labels `(B, G)`. G is the most boxes in any of these
            images, and the other rows are zeros.
        """
        is_valid, rows = self._trained.padded(self.positions(indices))
        boxes = self._framed(rows, letterbox)
        return _padded(boxes, is_valid), _padded(self._labels[rows], is_valid)

    def ignore_regions(
        self, indices: Indices, *, letterbox: Shape | None = None
    ) -> NDArray[np.float32]:
        """Crowds, and difficult boxes if `difficult="ignore"`, as `batch` gives boxes: `(B, R, 4)`.

        `indices` and `letterbox` are as for `batch`.

        >>> gpubox.load("examples/sample_coco").ignore_regions([0])
        array([[[0.  , 0.  , 1.  , 0.25]]], dtype=float32)
        """
        is_valid, rows = self._ignored.padded(self.positions(indices))
        return _padded(self._framed(rows, letterbox), is_valid)

    def all_boxes(self, *, letterbox: Shape | None = None) -> NDArray[np.float32]:
        """Every box that `batch` gives with this `letterbox`, as `(box_count, 4)`.

        >>> gpubox.load("examples/sample_coco").all_boxes()
        array([[0.25, 0.25, 0.75, 0.75]], dtype=float32)
        """
        return self._framed(self._trained.rows, letterbox)

    def _framed(self, rows: NDArray[np.intp], letterbox: Shape | None) -> NDArray[np.float32]:
        boxes = self._boxes.take(rows, axis=0)
        if letterbox is None or not len(rows):
            return boxes
        images, own = np.unique(self._table.rows.images[rows], return_inverse=True)
        windows = letterbox_window(self.shapes_of(images), letterbox)[own]
        return crop_boxes(boxes[:, None], windows, min_visible=0)[:, 0].astype(np.float32)

    def to_pixels(
        self, detections: Detections, indices: Indices, *, letterbox: Shape | None = None
    ) -> Detections:
        """A batch of normalized `detections`, in the pixels of the images at `indices`, in NumPy.

        With `letterbox`, the padding is undone, and what reaches into it is cut off.

        >>> found = gpubox.detect([[[0.25, 0, 0.75, 0.5]]], [[[0.1, 0.9]]], max_detections=1)
        >>> gpubox.load("examples/sample_coco").to_pixels(found, [0], letterbox=(64, 64)).boxes
        array([[[ 50.,   0., 150.,  50.]]], dtype=float32)
        """
        shapes = self.shapes_of(indices)
        found = in_pixels([detections], shapes, len(self.class_names), letterbox)
        _, scores, labels, counts = map(to_numpy, detections)
        is_valid = np.arange(scores.shape[-1]) < counts[..., None]
        return Detections(_padded(found.boxes.astype(np.float32), is_valid), scores, labels, counts)

    def objects(self, indices: Indices) -> Objects:
        """The ground truth of the images at `indices`, in pixels, in every `difficult` mode.

        >>> gpubox.load("examples/sample_coco").objects([0]).boxes[0]
        array([ 50.,  25., 150.,  75.])
        """
        images, table = self.positions(indices), self._table
        finite = np.isfinite(table.rows.xyxy).all(axis=1)
        places, chosen = _Selection(table, np.flatnonzero(finite & (self._labels > 0))).flat(images)
        rows = table.rows.take(chosen)
        boxes = rows.xyxy - table.origin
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
        """The `image_shapes` at `indices`. For YOLO it needs only these images.

        >>> gpubox.load("examples/sample_coco").shapes_of([0])
        array([[100, 200]], dtype=int32)
        """
        images = self.positions(indices)
        for image in np.unique(images[self._shapes[images, 0] == 0]).tolist():
            try:
                self._shapes[image, ::-1] = self._table.measure(image)
            except HintedError as error:
                need = f"this needs the size of {self.ids[image]!r}, which YOLO labels do not hold"
                raise AnnotationError(f"{need}, and {error.problem}", *error.hints) from None
        return self._shapes[images]

    @cached_property
    def _shapes(self) -> NDArray[np.int32]:
        sizes = self._table.sizes
        return np.zeros((len(self), 2), np.int32) if sizes is None else sizes[:, ::-1].copy()

    def image_path(self, index: int) -> Path:
        """The file of the image at `index`. It is an error if there is none, or two equal ones.

        >>> gpubox.load("examples/sample").image_path(0).name
        'harbour.jpg'
        """
        return self._table.gallery.find(self._table.pictures[self.positions([index])[0]])

    def check_image_sizes(self, *, progress: bool = False) -> list[Finding]:
        """The images whose file has another size than stated. They go into the report as well.

        `progress` shows a bar on a terminal.

        >>> gpubox.load("examples/sample").check_image_sizes()
        []
        """
        self.report.wrong_size = wrong_sizes(self._table, progress)
        return self.report.wrong_size

    def annotation_files(self) -> list[str]:
        """The paths of the files that were read.

        >>> len(gpubox.load("examples/sample").annotation_files())
        4
        """
        return [str(self._table.folder / file) for file in self._table.sources]

    def would_show(self, path: Path) -> bool:
        """Whether a picture saved as `path` could be taken for an image of the dataset.

        >>> gpubox.load("examples/sample").would_show(Path("examples/sample/JPEGImages/stop.png"))
        True
        """
        return could_be_among(path, self._table.pictures, self._table.pictures_are_images)

    def positions(self, indices: Indices) -> NDArray[np.intp]:
        """`indices` checked, and counted from the front.

        >>> gpubox.load("examples/sample").positions([0, -1])
        array([0, 3])
        """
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


def _padded(values: NDArray[Any], is_valid: NDArray[np.bool_]) -> NDArray[Any]:
    padded = aligned_empty((*is_valid.shape, *values.shape[1:]), values.dtype)
    padded.fill(0)
    padded[is_valid] = values
    return padded
