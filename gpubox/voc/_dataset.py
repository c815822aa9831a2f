"""A loaded dataset and its padded batches."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import aligned_empty, to_numpy
from ._layout import Layout, stem
from ._report import Report, counted

Indices = Iterable[int]


@dataclass(frozen=True)
class BoxTable:
    """The boxes of all images end to end; image `i` owns rows `starts[i]:starts[i + 1]`."""

    boxes: NDArray[np.float32]
    labels: NDArray[np.int32]
    starts: NDArray[np.intp]

    def where(self, keep: NDArray[np.bool_]) -> "BoxTable":
        """The same images with only the rows in `keep`."""
        kept_before = np.concatenate([[0], np.cumsum(keep)])
        return BoxTable(self.boxes[keep], self.labels[keep], kept_before[self.starts])

    def padded(self, images: NDArray[np.intp]) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Boxes and labels of `images`, zero-padded to the fullest of them."""
        starts = self.starts[images]
        counts = self.starts[images + 1] - starts
        columns = np.arange(counts.max(initial=0))
        real = columns < counts[:, None]
        rows = (starts[:, None] + columns)[real]

        boxes = aligned_empty((*real.shape, 4), np.float32)
        labels = aligned_empty(real.shape, np.int32)
        for padded, column in ((boxes, self.boxes), (labels, self.labels)):
            padded.fill(0)
            padded[real] = column[rows]
        return boxes, labels


class Dataset:
    """Annotations that are ready to train on, as `load` returns them.

    It holds a few flat arrays and no open file, so it pickles cheaply for loader workers.

    Attributes:
        ids: The stem of each image's XML file.
        class_names: The name of label `k` is `class_names[k - 1]`.
        image_shapes: `(height, width)` of each image, in pixels.
        report: What was repaired or left out.
    """

    def __init__(
        self,
        *,
        layout: Layout,
        files: list[str],
        filenames: list[str],
        image_shapes: NDArray[np.int32],
        class_names: list[str],
        objects: BoxTable,
        is_difficult: NDArray[np.bool_],
        difficult: str,
        report: Report,
    ) -> None:
        self.ids = [stem(file) for file in files]
        self.class_names = class_names
        self.image_shapes = image_shapes
        self.report = report
        self._layout = layout
        self._files = files
        self._filenames = filenames
        # Evaluation needs the difficult boxes in every mode.
        self._objects = objects
        self._is_difficult = is_difficult
        self._trained = objects if difficult == "keep" else objects.where(~is_difficult)
        self._ignored = objects.where(is_difficult & (difficult == "ignore"))

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Dataset of {self.summary()}>"

    def summary(self) -> str:
        """The counts of images, boxes and classes, in words."""
        return (
            f"{counted(len(self), 'image')}, {counted(self.box_count, 'box')}, "
            f"{counted(len(self.class_names), 'class')}"
        )

    @property
    def box_count(self) -> int:
        """How many boxes there are to train on."""
        return len(self._trained.labels)

    def batch(self, indices: Indices) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Boxes `(B, G, 4)` in 0..1 and labels `(B, G)` of the images at `indices`.

        G is the most boxes in any of these images, and the other rows are zeros.
        """
        return self._trained.padded(self._positions(indices))

    def ignore_regions(self, indices: Indices) -> NDArray[np.float32]:
        """The difficult boxes `(B, R, 4)`, zero-padded. R is 0 unless `difficult="ignore"`."""
        return self._ignored.padded(self._positions(indices))[0]

    def image_path(self, index: int) -> Path:
        """The image file at `index`.

        It is looked for in `JPEGImages`, then beside the XML file; by that file's stem, then by
        its `<filename>`.
        """
        (index,) = self._positions([index])
        path = self._layout.find_image(self._files[index], self._filenames[index])
        if path is None:
            folders = " or ".join(repr(str(folder)) for folder in self._layout.image_folders)
            raise FileNotFoundError(f"no image for {self._files[index]!r} in {folders}")
        return path

    def annotation_files(self) -> list[str]:
        """The paths of the files that were read."""
        return [f"{self._layout.annotations}/{file}" for file in self._files]

    def would_show(self, path: Path) -> bool:
        """Whether a picture saved as `path` could be taken for an image of the dataset."""
        folders = [folder for folder in self._layout.image_folders if folder.is_dir()]
        if not any(path.parent.samefile(folder) for folder in folders):
            return False
        beside = [file for folder in folders for file in folder.iterdir()]
        names = [*(file.name for file in beside if file.name != path.name), *self._filenames]
        return path.stem.casefold() in {PureWindowsPath(name).stem.casefold() for name in names}

    def _positions(self, indices: Any) -> NDArray[np.intp]:
        """Checked indices, counted from the front."""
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
